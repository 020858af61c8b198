//! Who owns what perfkit writes, who may read it, and what it must not hold.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use rustix::process::Signal;

use crate::harness::{Lab, Process, StandIn};
use crate::http::{CURL, start};

const NOBODY: u32 = 65534;

/// The words that run a command as a user with no group but those in `groups`.
fn as_user(id: u32, groups: &str) -> String {
    let groups = if groups.is_empty() { "--clear-groups" } else { &format!("--groups {groups}") };
    format!("setpriv --reuid {id} --regid {id} {groups}")
}

/// A folder of nobody's, and the words that run a command as that user where they may use sudo.
fn sudoer(tools: &[&str]) -> Option<(Lab, String)> {
    let lab = Lab::new(&[tools, &["sudo", "setpriv", "unshare"]].concat())?;
    lab.write("sudoers", "Defaults !fqdn, !syslog, !use_pty\nnobody ALL=(ALL) NOPASSWD: ALL\n");
    lab.write("sudoer.sh", "mount --bind sudoers /etc/sudoers; exec \"$@\"");
    // The binary itself may lie where only root can reach it.
    lab.run("cp bin/perfkit . && chmod 440 sudoers && chmod 755 . && chown nobody .");
    let private = "unshare --mount --propagation private sh -e sudoer.sh";
    Some((lab, format!("{private} {}", as_user(NOBODY, ""))))
}

fn owner(lab: &Lab, name: &str) -> (u32, u32) {
    let file = lab.path(name).metadata().unwrap_or_else(|error| panic!("{name}: {error}"));
    (file.uid(), file.gid())
}

fn listening(lab: &Lab, perfkit: &str, flags: &str) -> (Process, String) {
    let line = format!("{perfkit} agent --interval 200ms --listen 127.0.0.1:0 {flags}");
    start(lab, &line, "agent.log", "listening on http://")
}

#[test]
fn only_perf_data_holds_kernel_addresses() {
    let Some(lab) = Lab::new(&["curl", "duckdb"]) else { return };
    let Some(python) = lab.installed("python/bin/python") else { return };
    let Some(collector) = StandIn::start(&lab, "") else { return };
    let load = lab.start("dd if=/dev/zero of=/dev/null bs=1M");
    let target = format!("-v -F 999 -p {}", load.pid());
    let files = "-o out/a.data -o out/a.txt -o out/a.folded -o out/a.pb.gz -o out/a.parquet \
                 -o out/a.svg -o out/a.html --summary summary.json";
    lab.run(&format!(
        "mkdir out && perfkit record {target} --duration 0.3 {files} 2> record.log &&
         perfkit report out/a.data --view samples -o out/samples.csv -o out/report.html"
    ));

    // While the collector is down, the spool holds each request as it will be sent.
    lab.write("requests.down", "");
    let url = format!("http://127.0.0.1:{}", collector.port);
    let sinks = format!("--otlp {url} --pyroscope {url} --store store --spool spool --stdout");
    let (agent, address) = listening(&lab, "perfkit", &format!("{target} {sinks} > out/stdout"));
    let stream = lab.start(&format!("{CURL} -N http://{address}/stream -o out/stream"));
    lab.run(&format!(
        "{CURL} -f 'http://{address}/debug/pprof/profile?seconds=1' -o out/pprof &&
         {CURL} -f http://{address}/ -o out/page && {CURL} -f http://{address}/metrics -o metrics &&
         for sink in otlp pyroscope store; do cp $(ls -S spool/$sink-*/*.batch | head -1) out/$sink; done"
    ));
    agent.signal(Signal::TERM);
    agent.finish().expect_status(0);
    stream.finish().expect_status(0);
    lab.run("cp $(ls -S store/*/*.parquet | head -1) out/stored");

    let search = format!("'{python}' \"$PROGRAMS/../python/kernel_addresses.py\"");
    let found = lab.run(&format!("{search} out/* summary.json metrics *.log")).stdout;
    let with = |what| BTreeSet::from_iter(found.lines().filter_map(|it| it.strip_prefix(what)));
    assert_eq!(with("address "), ["out/a.data"].into());
    // The table has only leaves, and the search does not unpack perf.data's names.
    let stacks = lab.run("ls out/* | grep -v -e samples.csv -e a.data").stdout;
    let unseen = Vec::from_iter(stacks.lines().filter(|name| !with("function ").contains(name)));
    assert!(unseen.is_empty(), "the search found no kernel frames in {unseen:?}");
}

#[test]
fn under_sudo_files_belong_to_who_ran_it() {
    let Some((lab, nobody)) = sudoer(&[]) else { return };
    // A file of root's stays so, unless the user could have replaced it without sudo.
    lab.run("mkdir roots && touch roots/old.svg earlier.svg && ln -s roots/old.svg link.svg");
    let outputs = "-o perf.data -o earlier.svg -o link.svg -o roots/new.svg --summary summary";
    lab.write(
        "session.sh",
        &format!(
            "sudo ./perfkit record {outputs} -- dd if=/dev/zero of=/dev/null bs=1M count=3000
             sudo ./perfkit stat -e task-clock -o counts true
             ./perfkit report perf.data"
        ),
    );
    let report = lab.run(&format!("{nobody} sh -e session.sh")).stdout;
    assert!(report.contains("dd"), "{report}");
    for name in ["perf.data", "earlier.svg", "roots/new.svg", "summary", "counts"] {
        assert_eq!(owner(&lab, name), (NOBODY, NOBODY), "{name}");
    }
    assert_eq!(owner(&lab, "roots/old.svg"), (0, 0));
}

#[test]
fn a_store_is_open_to_its_owner_and_group_and_closed_to_others() {
    let Some((lab, nobody)) = sudoer(&[]) else { return };
    let agent = |store| {
        format!("./perfkit agent --store {store} -- dd if=/dev/zero of=/dev/null bs=1M count=9000")
    };
    lab.run(&format!("{nobody} sudo {}", agent("new/store")));
    assert_eq!(lab.run("find new ! -user nobody; find new/store -perm /o=rwx").stdout, "");
    lab.run(&format!("umask 0; mkdir -m 755 open; {}", agent("open")));
    assert_eq!(lab.run("find open -mindepth 1 -perm /o=rwx").stdout, "");

    let report = |user: String, store| lab.attempt(&format!("{user} ./perfkit report {store}"));
    for user in [as_user(NOBODY, ""), as_user(4711, "65534")] {
        assert!(report(user, "new/store").expect_status(0).stdout.contains("dd"));
    }
    for store in ["new/store", "open"] {
        report(as_user(4711, ""), store).expect_error(&[store, "ermission denied"]);
    }
}

#[test]
fn without_a_token_profiles_go_only_to_root_the_agents_user_and_group_and_who_ran_sudo() {
    let Some((lab, nobody)) = sudoer(&["curl"]) else { return };
    let needed = "+bpf,+perfmon,+sys_ptrace,+dac_read_search";
    let service = format!("{} --inh-caps={needed} --ambient-caps={needed}", as_user(4700, ""));
    for (agent, allowed, refused) in [
        (format!("{nobody} sudo"), [(0, ""), (NOBODY, ""), (4711, "0")], (4711, "65534")),
        (service, [(0, ""), (4700, ""), (4711, "5,4700")], (NOBODY, "0")),
    ] {
        let (agent, address) = listening(&lab, &format!("{agent} ./perfkit"), "-- cat");
        let statuses = |(user, groups)| {
            let routes = ["", "stream", "debug/pprof/profile?seconds=1", "metrics", "healthz"];
            let curl = format!("{} {CURL} -I -o /dev/null", as_user(user, groups));
            let ask = |route| format!("{curl} -w '%{{http_code}}' 'http://{address}/{route}'");
            routes.map(|route| lab.run(&ask(route)).stdout)
        };
        assert_eq!(statuses(refused), ["403", "403", "403", "200", "200"]);
        for user in allowed {
            assert_eq!(statuses(user), ["200"; 5], "{user:?}");
        }
        agent.finish().expect_status(0);
    }
}

#[test]
fn xtask_run_records_the_machine_and_leaves_the_files_to_its_user() {
    let Some((lab, nobody)) = sudoer(&["gcc"]) else { return };
    let Some(xtask) = crate::harness::xtask() else { return };
    lab.build("split.c", "");
    let _roots_load = lab.start("./split 600000");
    lab.run(&format!("cp '{}' xtask", xtask.display()));
    let said = lab.run(&format!("{nobody} env PERFKIT_BIN=./perfkit ./xtask run")).stdout;
    assert!(said.lines().any(|line| line.contains("split") && line.ends_with("heavy")), "{said}");
    for name in ["perf.data", "perf.svg", "perf.html"] {
        assert_eq!(owner(&lab, name), (NOBODY, NOBODY), "{name}");
    }
    lab.run(&format!("{nobody} ./perfkit report perf.data --view functions | grep heavy"));
}

#[test]
fn without_sudo_xtask_run_records_the_user_s_own_processes() {
    let Some(lab) = crate::backends::as_nobody("split") else { return };
    let Some(xtask) = crate::harness::xtask() else { return };
    let nobody = crate::backends::NOBODY;
    lab.run(&format!("cp '{}' xtask; cp split roots", xtask.display()));
    let _loads =
        [format!("{nobody} ./split 600000"), "./roots 600000".into()].map(|it| lab.start(&it));
    let said = lab.run(&format!("{nobody} env PERFKIT_BIN=./perfkit ./xtask run")).stdout;
    assert!(said.lines().any(|line| line.contains("split") && line.ends_with("heavy")), "{said}");
    assert!(!said.contains("roots") && lab.has("perf.html"), "{said}");
}
