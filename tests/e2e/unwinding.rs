//! Stacks are whole, and right, through every kind of native code.

use crate::harness::{FAST, FAST_HZ, Lab, Recording, parse_script};

/// In the kernel, and from copies of the stack.
const MODES: [&str; 2] = ["--call-graph auto", "--call-graph dwarf"];

fn follow(lab: &Lab, flags: &str, route: &str) -> Recording {
    println!("{route} with {flags}");
    lab.record(&format!("{FAST} {flags} -- ./routes {route} 300"))
}

/// Requires 99.5% of whole stacks in both modes, and returns the recordings.
fn expect_whole(route: &[&str]) -> Vec<Recording> {
    let Some(lab) = Lab::with("routes", &[]) else { return Vec::new() };
    let recordings = MODES.map(|mode| follow(&lab, mode, route[0]));
    recordings.iter().for_each(|recording| recording.expect_whole(99.5, route));
    recordings.into()
}

#[test]
fn libc_is_unwound() {
    expect_whole(&["libc"]);
}

#[test]
fn glibcs_arithmetic_is_unwound_despite_its_wrong_description() {
    expect_whole(&["digits"]);
}

#[test]
fn the_vdso_is_unwound() {
    for recording in expect_whole(&["vdso"]) {
        recording.stacks.expect_share(30.0, |stack| stack.leaf().contains("vdso"));
    }
}

#[test]
fn signal_handlers_lead_to_what_they_interrupted() {
    expect_whole(&["signalled", "handler", "leaf"]);
    expect_whole(&["nested", "handler", "handler", "leaf"]);
}

#[test]
fn an_alternate_signal_stack_leads_back_to_the_threads_own() {
    expect_whole(&["alternate", "handler", "leaf"]);
}

#[test]
fn four_hundred_frames_are_all_there() {
    for recording in expect_whole(&["deep", "recurse", "leaf"]) {
        recording.stacks.through("leaf").expect_share(99.5, |stack| {
            stack.frames.iter().filter(|frame| *frame == "recurse").count() == 400
        });
    }
}

#[test]
fn a_realigned_stack_is_unwound() {
    expect_whole(&["realigned", "leaf"]);
}

#[test]
fn a_frame_of_megabytes_is_unwound() {
    expect_whole(&["huge", "leaf"]);
}

#[test]
fn the_dynamic_loader_is_unwound_as_it_loads_and_unloads() {
    expect_whole(&["loader"]);
}

#[test]
fn assembly_that_realigns_the_stack_needs_no_description() {
    expect_whole(&["spilled", "leaf"]);
}

#[test]
fn musl_and_a_program_without_unwind_information_are_unwound() {
    let Some(lab) = Lab::new(&["musl-gcc"]) else { return };
    for linking in ["", "-static"] {
        let flags = format!("-O2 -fomit-frame-pointer -fno-asynchronous-unwind-tables {linking}");
        lab.run(&format!("musl-gcc {flags} \"$PROGRAMS/routes.c\" -o routes"));
        for mode in MODES {
            follow(&lab, mode, "libc").expect_whole(99.0, &["libc"]);
            follow(&lab, mode, "signalled").expect_whole(99.0, &["signalled", "handler", "leaf"]);
            follow(&lab, mode, "threaded").stacks.through("leaf").expect_share(99.5, |stack| {
                !stack.is_truncated() && stack.passes_through(&["beside", "leaf"])
            });
            follow(&lab, mode, "deep").stacks.through("leaf").expect_share(99.5, |stack| {
                let depth = stack.frames.iter().filter(|frame| *frame == "recurse").count();
                depth == 400 && stack.descends(&["deep", "recurse", "leaf"])
            });
        }
    }
}

#[test]
fn what_cannot_be_finished_keeps_its_frames_under_a_marker_and_is_counted() {
    let Some(lab) = Lab::with("routes", &[]) else { return };
    let cases = [("too_deep", "too_deep", "recurse", 860), ("bare", "no_unwind_info", "bare", 1)];
    for (route, reason, caller, least) in cases {
        for mode in MODES {
            let recording = follow(&lab, mode, route);
            let stacks = recording.stacks.through("leaf");
            recording.expect_count(stacks.total(), recording.run.seconds_in("leaf"), FAST_HZ, 15.0);
            stacks.expect_share(100.0, |stack| stack.is_truncated() && !stack.has("main"));
            stacks.expect_share(99.0, |stack| {
                let callers = stack.frames[1..].iter().take_while(|frame| *frame == caller).count();
                callers >= least && stack.frames[1 + callers] == "leaf"
            });
            assert!(recording.truncated[reason] * 100 >= stacks.total() * 99);
        }
    }
}

#[test]
fn a_library_that_takes_anothers_address_has_its_own_names() {
    let Some(lab) = Lab::with("routes", &[]) else { return };
    for name in ["first", "second"] {
        lab.build("plugin.c", &format!("-shared -fPIC -Dplugin_work={name} -o {name}.so"));
    }
    for mode in MODES {
        let recording = follow(&lab, mode, "reload");
        recording.expect_whole(99.5, &["reload"]);
        for name in ["first", "second"] {
            let stacks = recording.stacks.through(&format!("through_{name}"));
            stacks.expect_share(99.5, |stack| stack.has(name));
        }
    }
}

#[test]
fn each_linkers_stubs_and_lazy_binding_are_unwound() {
    let Some(lab) = Lab::new(&["gcc", "ld.lld", "ld.mold"]) else { return };
    for linker in ["bfd", "bfd -fcf-protection -Wl,-z,ibtplt", "lld", "mold"] {
        println!("linked by {linker}");
        lab.build("routes.c", &format!("-Wl,-z,lazy -fuse-ld={linker}"));
        // With LD_BIND_NOT, every call goes through the loader's resolver.
        for (environment, resolving) in [("", 0.0), ("LD_BIND_NOT=1", 50.0)] {
            let recording = lab.record(&format!("{FAST} -- env {environment} ./routes plt 200"));
            recording.expect_whole(99.5, &["plt"]);
            recording.stacks.through("plt").expect_share(resolving, |stack| {
                stack.frames.iter().any(|name| name.starts_with("[ld-") || name.starts_with("_dl_"))
            });
        }
    }
}

#[test]
fn every_layout_of_a_program_is_unwound() {
    let Some(lab) = Lab::new(&["gcc", "ld.lld", "ld.mold"]) else { return };
    let only_debug_frame = "-g -fno-asynchronous-unwind-tables";
    for flags in [
        "-static",
        "-static-pie",
        "-fno-pie -no-pie",
        "-fuse-ld=lld -static",
        "-fuse-ld=mold -fno-pie -no-pie",
        only_debug_frame,
        &format!("{only_debug_frame} -gz"),
    ] {
        println!("built with {flags}");
        lab.build("sort.c", flags);
        lab.record(&format!("{FAST} -- ./sort 250")).expect_whole(99.5, &["sort"]);
    }
}

#[test]
fn openssls_assembly_is_unwound() {
    let Some(lab) = Lab::new(&["openssl"]) else { return };
    let recording = lab.record(
        "-- sh -c 'openssl speed -seconds 1 -bytes 16384 -evp aes-128-gcm &
                   openssl speed -seconds 1 -bytes 16384 sha512 &
                   openssl speed -seconds 1 rsa2048; wait'",
    );
    println!("{:?}", recording.truncated);
    recording.stacks.of("openssl").expect_share(99.0, |stack| !stack.is_truncated());
}

#[test]
fn thousands_of_different_stacks_are_all_counted() {
    let Some(lab) = Lab::with("routes", &[]) else { return };
    let recording = follow(&lab, "--aggregate", "branches");
    recording.expect_whole(99.5, &["branches", "left"]);
    let stacks = recording.stacks.through("branches");
    recording.expect_count(stacks.total(), recording.run.seconds_in("main"), FAST_HZ, 15.0);
    assert!(stacks.0.len() as u64 * 10 > stacks.total() * 8, "stacks were merged:\n{stacks}");
}

#[test]
fn the_callers_are_those_that_eu_stack_finds() {
    let Some(lab) = Lab::with("routes", &["eu-stack"]) else { return };
    // The two print different kinds of address, which agree within a page. One gives a caller's
    // return address, and the other may give the byte before.
    let agree = |ours: &u64, theirs: &u64| theirs.wrapping_sub(*ours) % 4096 <= 1;
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).unwrap();
    for route in ["callback", "nested", "alternate", "realigned", "huge", "deep"] {
        let program = lab.start(&format!("./routes {route} 60000"));
        program.figure("working");
        let pid = program.pid();
        let mut theirs = Vec::new();
        // It may stop the program in something that `leaf` calls.
        program.wait_until("eu-stack meets it in leaf", || {
            let text = lab.run(&format!("eu-stack -n 0 -p {pid}")).stdout;
            let frames = Vec::from_iter(text.lines().filter(|line| line.starts_with('#')));
            let address = |line: &&str| hex(line.split_whitespace().nth(1).unwrap());
            theirs = frames[1..].iter().map(address).collect();
            frames[0].ends_with(" leaf")
        });
        lab.record(&format!("-p {pid} --no-inline --duration 0.25 -o out.txt"));
        let text = lab.read("out.txt");
        let samples = parse_script(&text).into_iter().zip(text.split("\n\n"));
        let in_leaf = Vec::from_iter(samples.filter(|(sample, _)| sample.frames[0].0 == "leaf"));
        assert!(!in_leaf.is_empty(), "{route} has no samples");
        for (_, block) in in_leaf {
            let address = |line: &str| hex(line.split_whitespace().next().unwrap());
            let ours = Vec::from_iter(block.lines().skip(2).map(address));
            let same =
                ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| agree(a, b));
            assert!(same, "{route}: eu-stack has {theirs:x?}, and perfkit\n{block}");
        }
    }
}

#[test]
fn a_coroutine_is_whole_at_its_entry() {
    let Some(lab) = Lab::with("fiber", &[]) else { return };
    for start in ["ucontext", "finish", "0", "0xdeaddeaddeaddead"] {
        for mode in MODES {
            println!("{start} with {mode}");
            let stacks = lab.record(&format!("{mode} -- ./fiber {start} 150")).stacks;
            stacks.through("knit_row").expect_share(100.0, |stack| {
                !stack.is_truncated()
                    && stack.frames[..3.min(stack.frames.len())].contains(&"knit_row".into())
                    && stack.has_call("fiber_entry", "knit_row")
            });
        }
    }
    let stacks = lab.record("-- ./fiber 0x1234 150").stacks;
    stacks.through("knit_row").expect_share(100.0, |stack| stack.is_truncated());
}

#[test]
fn text_that_is_moved_to_anonymous_memory_keeps_its_names_and_callers() {
    const CALLS: [&str; 3] = ["brew_batch", "mash_tun", "grind_malt"];
    let Some(lab) = Lab::with("moved_text", &["perf"]) else { return };
    for how in ["remap", "fixed"] {
        for mode in [MODES[0], MODES[1], "--aggregate"] {
            println!("{how} with {mode}");
            let launched = lab.record(&format!("{mode} -- ./moved_text {how} 200"));
            launched.expect_whole(99.0, &CALLS);
        }
        let program = lab.start(&format!("./moved_text {how} 200"));
        program.figure("moved");
        let flags = format!("-o out.data -p {}", program.pid());
        lab.record_during(&flags, |_| program.finish()).0.expect_whole(99.0, &CALLS);
        let by_perf = lab.run("perf script -i out.data -F ip,sym").stdout;
        assert!(CALLS.iter().all(|name| by_perf.contains(name)), "{by_perf}");
    }
    let stacks = lab.record("-- ./moved_text other 200").stacks;
    stacks.expect_share(90.0, |stack| stack.descends(&["[unknown]"]));
}

/// A clock has no skid, but the kernel hands over its samples as it does a precise event's.
#[test]
fn a_precise_event_has_each_frame_once() {
    let Some(lab) = Lab::with("modes", &[]) else { return };
    for mode in MODES {
        let stacks = lab.record(&format!("-e cpu-clock:pp {mode} -- ./modes 200")).stacks;
        let calls = ["in_kernel", "do_syscall_64", "vfs_read"];
        stacks.through("in_kernel").expect_share(85.0, |stack| stack.descends(&calls));
        stacks.through("in_user").expect_share(85.0, |stack| stack.leaf() == "in_user");
        stacks.through("main").expect_share(100.0, |stack| {
            stack.descends(&[])
                && !stack.has_call(stack.leaf(), stack.leaf())
                && !stack.has("[unknown]")
        });
    }
}
