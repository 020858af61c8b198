//! A process of a program that perfkit knows has its runtime's frames from its first sample.

use rustix::process::Signal;

use crate::harness::{Lab, Stacks};

/// Runs a program twice. Throughout the start of the second, perfkit is stopped.
#[track_caller]
fn expect_frames_at_once(lab: &Lab, line: &str, function: &str) {
    lab.write("twice.sh", &format!("cat cue; {line}; echo first 1; cat cue; exec {line}"));
    lab.run("mkfifo cue");
    let shell = lab.start("sh twice.sh");
    let pid = shell.pid();
    let cue = || lab.write("cue", "");
    lab.record_during(&format!("-o out.data -p {pid}"), |perfkit| {
        cue();
        shell.figure("first");
        perfkit.signal(Signal::STOP);
        cue();
        shell.wait_until("it has run for a while", || shell.user_ticks() >= 40);
        perfkit.signal(Signal::CONT);
        shell.finish()
    });
    let second = lab.run(&format!("perfkit convert out.data --pid {pid} --format folded -o -"));
    let second = Stacks::parse(&second.stdout);
    second.expect_share(97.0, |stack| !stack.is_truncated());
    second.expect_share(80.0, |stack| stack.has(function));
}

#[test]
fn python_has_its_frames_before_the_agent_has_seen_it() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let line = format!("{python} $PROGRAMS/python/chain.py 1");
    expect_frames_at_once(&lab, &line, "spin");
}

#[test]
fn node_has_its_frames_before_the_agent_has_seen_it() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(node) = lab.installed("nodejs-24/bin/node") else { return };
    let line = format!("{node} --no-maglev $PROGRAMS/node/chain.mjs 1500");
    expect_frames_at_once(&lab, &line, "Cart.total");
}

#[test]
fn java_has_its_frames_before_the_agent_has_seen_it() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(home) = lab.installed("openjdk-21/lib/jvm") else { return };
    lab.run(&format!("{home}/bin/javac -d . $PROGRAMS/java/Chain.java"));
    let line = format!("{home}/bin/java demo.Chain 1500");
    expect_frames_at_once(&lab, &line, "demo.Chain.outer");
}

#[test]
fn ruby_has_its_frames_before_the_agent_has_seen_it() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(ruby) = lab.installed("ruby-3.4/bin/ruby") else { return };
    let line = format!("{ruby} --disable-gems $PROGRAMS/ruby/chain.rb 700");
    expect_frames_at_once(&lab, &line, "Shop::Cart#total");
}

#[test]
fn php_has_its_frames_before_the_agent_has_seen_it() {
    let Some(lab) = Lab::new(&["php"]) else { return };
    expect_frames_at_once(&lab, "php $PROGRAMS/php/chain.php 700", r"Shop\Cart::total");
}

#[test]
fn dotnet_has_its_frames_before_the_agent_has_seen_it() {
    let Some(lab) = crate::dotnet::build(10, "Chain") else { return };
    expect_frames_at_once(&lab, "./dotnet Chain.dll 1500", "Shop.Cart.Total");
}
