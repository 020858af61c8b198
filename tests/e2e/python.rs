//! CPython's frames, in their places among the native ones.

use std::collections::BTreeSet;

use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Lab, Stack, Stacks, parse_script};

const CHAIN: &str = "$PROGRAMS/python/chain.py";

/// Requires the chain of `chain.py`, with the C that sorts between its two halves.
fn is_chain(stack: &Stack) -> bool {
    let place = |name| stack.frames.iter().position(|frame| frame == name);
    stack.root() == "_start"
        && stack.passes_through(&["<module>", "main", "Sorter.rounds", "größe", "spin"])
        && stack.has_call("größe", "spin")
        && place("Sorter.rounds").map(|at| at + 2) < place("größe")
}

/// Until 3.10 each function has a native frame to itself, and no class in its name.
fn expect_older(version: &str) {
    let Some(lab) = Lab::new(&["go", "strip"]) else { return };
    let Some(home) = lab.installed(&format!("python-{version}")) else { return };
    lab.run(&format!("strip -o stripped {home}/bin/python3"));
    let chain = ["<module>", "main", "rounds", "größe", "spin"];
    for python in [format!("{home}/bin/python3"), "./stripped".into()] {
        let recording =
            lab.record(&format!("-o out.pb.gz -- env PYTHONHOME={home} {python} {CHAIN} 1.5"));
        recording
            .stacks
            .expect_share(95.0, |it| it.root() == "_start" && it.passes_through(&chain));
        lab.expect_lines("out.pb.gz", &[("größe", "chain.py:14"), ("rounds", "chain.py:21")]);
    }
    // Many samples are in a frame that is just starting or ending, or in code that was split off.
    let calls =
        lab.record(&format!("--no-inline -- {home}/bin/python3 $PROGRAMS/python/calls.py")).stacks;
    calls.expect_share(95.0, |stack| !stack.is_truncated() && stack.has("outer"));
    calls.through("key").expect_share(100.0, |it| it.passes_through(&["outer", "min_max", "key"]));
}

#[test]
fn python_3_9_has_each_function_at_its_own_native_frame() {
    expect_older("3.9");
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn so_have_3_8_and_3_10() {
    ["3.8", "3.10"].into_iter().for_each(expect_older);
}

#[test]
fn each_version_shows_its_chain_with_files_and_lines() {
    let Some(lab) = Lab::new(&["go", "perf"]) else { return };
    for version in ["3.11", "3.12", "3.13", "3.14", "3.15"] {
        println!("{version}");
        let Some(python) = lab.installed(&format!("python-{version}/bin/python3")) else { return };
        let recording = lab.record(&format!("-o out.data -o out.pb.gz -- {python} {CHAIN} 2"));
        recording.stacks.expect_share(95.0, is_chain);
        recording.stacks.through("spin").expect_share(99.0, |stack| {
            let sort = stack.frames.iter().find(|frame| frame.contains("sort"));
            sort.is_some_and(|sort| stack.passes_through(&["Sorter.rounds", sort, "größe"]))
        });
        lab.expect_lines(
            "out.pb.gz",
            &[("größe", "chain.py:14"), ("Sorter.rounds", "chain.py:21")],
        );
    }
    let by_perf = parse_script(&lab.run("perf script -i out.data -F +pid --no-inline").stdout);
    let frames = || by_perf.iter().flat_map(|sample| &sample.frames);
    assert!(frames().any(|(name, _)| name == "_PyEval_EvalFrameDefault"));
    assert!(frames().all(|(_, module)| module != "[unknown]"), "perf sees only native frames");
}

#[test]
fn a_stripped_a_shared_and_a_contained_interpreter_show_the_chain() {
    let Some(lab) = Lab::new(&["gcc", "strip", "unshare"]) else { return };
    let Some(home) = lab.installed("python-3.14") else { return };
    let Some(shared) = lab.installed("libpython-3.14/lib") else { return };
    let library = format!("{shared}/libpython3.14.so.1.0 -Wl,-rpath,{shared}");
    lab.run(&format!("gcc $PROGRAMS/python/embed.c -o embed {library}"));
    lab.run(&format!("mkdir app; strip -o stripped {home}/bin/python3.14"));
    lab.write(
        "inside.sh",
        &format!("mount -t tmpfs none app; cp stripped app/run; exec app/run {CHAIN} 2"),
    );
    for line in [
        format!("./embed {CHAIN} 2"),
        format!("--call-graph dwarf -- ./stripped {CHAIN} 2"),
        "unshare --mount --pid --fork --mount-proc sh -e inside.sh".into(),
    ] {
        let (flags, line) = line.split_once(" -- ").unwrap_or(("", &line));
        let recording = lab.record(&format!("{flags} -- env PYTHONHOME={home} {line}"));
        let python =
            recording.stacks.filter(|it| ["embed", "stripped", "run"].contains(&&*it.comm));
        python.expect_share(95.0, is_chain);
    }
}

#[test]
fn threads_without_the_gil_agree_with_py_spy() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(programs) = lab.installed("python/bin") else { return };
    let program = lab.start(&format!(
        "env OPENBLAS_NUM_THREADS=1 {programs}/python $PROGRAMS/python/threads.py"
    ));
    program.figure("ready");
    let pid = program.pid();
    lab.record(&format!("--off-cpu --duration 1 -p {pid} -o out.txt"));
    let samples = parse_script(&lab.read("out.txt"));
    let dump = lab.run(&format!("{programs}/py-spy dump --json --pid {pid}")).stdout;
    let threads: Vec<Value> = serde_json::from_str(&dump).unwrap();
    assert_eq!(threads.len(), 4);
    for thread in threads {
        let frames = thread["frames"].as_array().unwrap().iter();
        let theirs = Vec::from_iter(frames.map(|frame| frame["name"].as_str().unwrap()));
        let own = Vec::from_iter(samples.iter().filter(|it| thread["os_thread_id"] == it.tid));
        let agreeing = own.iter().filter(|sample| {
            let python = sample.frames.iter().filter(|(_, module)| module.ends_with(".py"));
            python.map(|(name, _)| name).eq(theirs.iter().copied())
        });
        let (agreeing, all) = (agreeing.count(), own.len());
        assert!(
            all > 0 && agreeing * 100 >= all * 95,
            "{agreeing} of {all}: {theirs:?}, {:?}",
            own.last()
        );
    }
}

#[test]
fn a_named_process_has_its_frames_from_the_first_hit_of_a_tracepoint() {
    const CALLS: u64 = 200;
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let ask = format!("def ask():\n for _ in range({CALLS}): os.getppid()");
    lab.write("ask.py", &format!("import os\n{ask}\ninput('ready\\n'); ask(); print('done')"));
    let run = lab.attempt_with_own_mounts(&format!(
        "mount -t tmpfs none /sys/kernel/tracing; mount -t tracefs none /sys/kernel/tracing
         mkfifo cue said; {python} ask.py < cue > said & exec 3> cue 4< said; read ready <&4
         perfkit -v record --backend ebpf -e syscalls:sys_enter_getppid -p $! -o out.folded -- \
             sh -c 'exec < said; echo > cue; read last'"
    ));
    let (said, stacks) = (run.expect_status(0).stderr, lab.stacks("out.folded"));
    assert_eq!(stacks.filter(|it| it.has_call("<module>", "ask")).total(), CALLS, "{said}{stacks}");
}

#[test]
fn a_function_never_gets_the_name_of_one_that_was_at_its_address() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let stacks = lab.record(&format!("-- {python} $PROGRAMS/python/churn.py")).stacks;
    let named = stacks.filter(|stack| stack.frames.iter().any(|name| name.starts_with("C.made_")));
    named.expect_share(100.0, |stack| stack.has(&format!("C.{}", stack.comm)));
    assert!(named.total() * 2 > stacks.total(), "{stacks}");
}

#[test]
fn a_loop_or_a_wild_pointer_ends_that_stack_and_no_other() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.11/bin/python3") else { return };
    let recording = lab.record(&format!("-- {python} $PROGRAMS/python/vandal.py"));
    recording.expect_count(recording.truncated.values().sum(), 0.4, 999.0, 20.0);
    let sound = recording.stacks.through("sound");
    sound.expect_share(99.0, |stack| {
        stack.root() == "_start" && stack.has_call("<module>", "sound")
    });
    recording.expect_count(sound.total(), 0.2, 999.0, 20.0);
}

#[test]
fn an_older_version_has_native_stacks_that_count_as_truncated_and_one_notice() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.7/bin/python3") else { return };
    let once = format!("{python} {CHAIN} 0.2");
    let recording = lab.record(&format!("-- sh -c \"{once}; {once}\""));
    recording.stacks.expect_share(90.0, |stack| stack.passes_through(&["[truncated]", "_start"]));
    assert!(recording.truncated["runtime_not_ready"] * 10 >= recording.stacks.total() * 9);
    recording.stacks.through("spin").expect_none();
    let said = &recording.run.stderr;
    assert_eq!(said.matches("shows only native frames").count(), 1, "{said}");
}

#[test]
fn the_frames_are_in_every_format_and_in_the_agent_s_rows() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.14/bin/python3") else { return };
    let files = ["out.data", "out.txt", "out.pb.gz", "out.parquet"];
    let pages = ["out.svg", "out.html"];
    let outputs = String::from_iter(files.iter().chain(&pages).map(|file| format!("-o {file} ")));
    let all =
        lab.record(&format!("{outputs} -- {python} {CHAIN} 0.3")).stacks.filter(is_chain).total();
    assert!(all > 0 && lab.read("out.svg").contains("Sorter.rounds"));
    for file in files {
        let folded = lab.run(&format!("perfkit convert {file} --format folded -o -")).stdout;
        assert_eq!(Stacks::parse(&folded).filter(is_chain).total(), all, "{file}");
    }
    lab.run(&format!("perfkit agent -F 999 --interval 200ms --store store -- {python} {CHAIN} 2"));
    Stacks::parse(&lab.run("perfkit convert store --format folded -o -").stdout)
        .expect_share(95.0, is_chain);
}

#[test]
fn a_free_threaded_interpreter_has_the_lines_of_every_thread() {
    expect_free_threaded("3.14t");
}

#[test]
#[ignore = "for `cargo xtask matrix`"]
fn so_has_the_first_free_threaded_one() {
    expect_free_threaded("3.13t");
}

fn expect_free_threaded(version: &str) {
    let Some(lab) = Lab::new(&["go"]) else { return };
    let Some(python) = lab.installed(&format!("python-{version}/bin/python{version}")) else {
        return;
    };
    let line = format!("-o out.pb.gz -- {python} $PROGRAMS/python/beside.py {CHAIN} 0.5");
    lab.record(&line).stacks.expect_share(70.0, |stack| stack.has_call("größe", "spin"));
    lab.expect_lines("out.pb.gz", &[("größe", "chain.py:14"), ("Sorter.rounds", "chain.py:21")]);
}

#[test]
fn an_interpreter_for_another_architecture_is_refused_by_name() {
    const EM_AARCH64: u8 = 183;
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let mut foreign = std::fs::read(&python).unwrap();
    foreign[18] = EM_AARCH64;
    std::fs::write(lab.path("python"), foreign).unwrap();
    // It is mapped as an emulator would, and the interpreter that does so keeps its own frames.
    let map = "import mmap; file = open('python'); code = mmap.mmap(file.fileno(), 0, prot=5)\n";
    lab.write("emulator.py", &format!("{map}def spin():\n for _ in range(10 ** 7): pass\nspin()"));
    let recording = lab.record(&format!("-- {python} emulator.py"));
    assert!(recording.run.stderr.contains("another architecture"), "{}", recording.run.stderr);
    recording.stacks.expect_share(50.0, |stack| stack.has_call("<module>", "spin"));
}

#[test]
fn workers_of_five_milliseconds_have_their_frames_from_the_fork_on() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    for (mode, hz) in [("-o out.txt", 999.0), ("--aggregate", 999.0), ("-F 199", 199.0)] {
        let master = lab.start(&format!("{python} $PROGRAMS/python/workers.py"));
        master.figure("ready");
        let (recording, _) =
            lab.record_during(&format!("{mode} -p {}", master.pid()), |_| master.finish());
        let workers = recording
            .stacks
            .filter(|it| it.comm.starts_with("worker"))
            .through("_PyEval_EvalFrameDefault");
        println!("{mode}: {} samples, {:?}", workers.total(), recording.truncated);
        workers.expect_share(99.0, |it| !it.is_truncated() && it.has_call("<module>", "work"));
        recording.expect_count(workers.through("spin").total(), 0.5, hz, 30.0);
    }
    let samples = parse_script(&lab.read("out.txt"));
    let tasks = BTreeSet::from_iter(samples.iter().filter_map(|sample| {
        let (_, file) = sample.frames.iter().find(|(name, _)| name == "task")?;
        Some((&*sample.comm, &**file))
    }));
    assert_eq!(tasks, [("worker0", "worker0.py"), ("worker1", "worker1.py")].into());
}

#[test]
fn a_stack_from_before_the_interpreter_was_found_counts_as_truncated() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    for mode in ["", "--aggregate"] {
        let program = lab.start(&format!("sh -c 'cat; exec {python} {CHAIN} 0.3'"));
        let (recording, _) =
            lab.record_during(&format!("{mode} -p {}", program.pid()), |perfkit| {
                perfkit.signal(Signal::STOP);
                program.finish();
                perfkit.signal(Signal::CONT);
            });
        let interpreted = recording.stacks.through("_PyEval_EvalFrameDefault");
        interpreted.expect_share(100.0, Stack::is_truncated);
        let (counted, said) = (recording.truncated["runtime_not_ready"], &recording.run.stderr);
        assert!(counted * 10 >= interpreted.total() * 9, "{said}");
    }
}

#[test]
fn a_gap_in_the_kernel_s_records_costs_no_python_frame() {
    let Some(lab) = Lab::new(&[]) else { return };
    let Some(python) = lab.installed("python-3.12/bin/python3") else { return };
    let mut program = lab.start(&format!("{python} $PROGRAMS/python/flood.py"));
    program.figure("ready");
    let (recording, _) =
        lab.record_during(&format!("-v -F 3999 -p {}", program.pid()), |perfkit| {
            perfkit.signal(Signal::STOP);
            program.cue();
            program.figure("flooded");
            perfkit.signal(Signal::CONT);
            program.finish()
        });
    assert!(recording.run.stderr.contains("dropped side-band records"));
    assert_eq!(recording.truncated.get("runtime_not_ready"), None);
    recording
        .stacks
        .through("_PyEval_EvalFrameDefault")
        .expect_share(99.5, |it| it.has("<module>"));
}
