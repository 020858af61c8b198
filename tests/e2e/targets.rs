//! Each kind of target gets its own samples, and no others.

use std::collections::BTreeSet;

use crate::harness::{Cgroup, HZ, Lab, allowed_cpus, parse_script, skip};

const OF_SECOND: [&str; 2] = ["second_thread", "thread_of_second"];
const OF_FIRST: [&str; 3] = ["first_thread", "later_thread", "later_child"];

#[test]
fn a_command_is_followed_into_its_threads_and_children_and_no_further() {
    let Some(lab) = Lab::with("family", &[]) else { return };
    lab.build("split.c", "");
    let _bystander = lab.start("./split 60000");
    let recording = lab.record("-- sh -c './family 200; true'");
    for member in OF_FIRST.iter().chain(&OF_SECOND) {
        recording.expect_sampled(member, &recording.run);
    }
    recording.stacks.of("split").expect_none();
    recording.stacks.through("second_thread").expect_share(100.0, |s| s.comm == "second one");
}

#[test]
fn a_pid_brings_its_existing_and_later_threads_and_its_children() {
    let Some(lab) = Lab::with("family", &[]) else { return };
    lab.build("split.c", "");
    for mode in ["", "--aggregate"] {
        let (family, _bystander) = (lab.start("./family 150"), lab.start("./split 60000"));
        family.figure("second_tid");
        let (recording, family) =
            lab.record_during(&format!("{mode} -p {}", family.pid()), |_| family.finish());
        for member in OF_FIRST.iter().chain(&OF_SECOND) {
            recording.expect_sampled(member, &family);
        }
        recording
            .stacks
            .expect_share(100.0, |stack| ["family", "second one"].contains(&&*stack.comm));
        assert!(recording.complete * 100 >= recording.stacks.total() * 99, "{}", recording.stacks);
    }
}

#[test]
fn a_pid_brings_its_descendants_old_and_new_unless_told_not_to() {
    const OWN: [&str; 2] = ["server", "new_thread"];
    const DESCENDANTS: [&str; 3] = ["old_worker", "old_helper", "new_worker"];
    let Some(lab) = Lab::with("prefork", &[]) else { return };
    for flag in ["", "--no-inherit"] {
        let server = lab.start("./prefork 150");
        server.figure("ready");
        let (recording, server) =
            lab.record_during(&format!("{flag} -p {}", server.pid()), |_| server.finish());
        OWN.iter().for_each(|member| recording.expect_sampled(member, &server));
        for member in DESCENDANTS {
            match flag {
                "" => recording.expect_sampled(member, &server),
                _ => recording.stacks.through(member).expect_none(),
            }
        }
    }
    let recording = lab.record("--no-inherit -- ./prefork 150");
    OWN.iter().for_each(|member| recording.expect_sampled(member, &recording.run));
    DESCENDANTS.iter().for_each(|member| recording.stacks.through(member).expect_none());
}

#[test]
fn a_tid_brings_the_threads_that_it_starts_and_not_its_siblings() {
    let Some(lab) = Lab::with("family", &[]) else { return };
    let family = lab.start("./family 200");
    let tid = family.figure("second_tid");
    let (recording, family) =
        lab.record_during(&format!("-t {tid} -o out.txt"), |_| family.finish());
    OF_SECOND.iter().for_each(|member| recording.expect_sampled(member, &family));
    OF_FIRST.iter().for_each(|member| recording.stacks.through(member).expect_none());
    let tids = BTreeSet::from_iter(parse_script(&lab.read("out.txt")).iter().map(|s| s.tid));
    assert!(tids.len() == 2 && tids.contains(&(tid as u32)), "{tids:?}");
}

#[test]
fn a_list_of_pids_is_recorded_until_the_last_has_exited() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let [first, second] = [(); 2].map(|()| lab.start("sh -c 'cat; exec ./split 200'"));
    let pids = format!("-p {},{}", first.pid(), second.pid());
    let (recording, seconds) = lab.record_with(&pids, |perfkit| {
        perfkit.wait_until_recording();
        first.finish().seconds_in("main") + second.finish().seconds_in("main")
    });
    recording.expect_count(recording.stacks.through("main").total(), seconds, HZ, 15.0);
}

#[test]
fn the_whole_machine_has_processes_that_perfkit_did_not_start() {
    let Some(lab) = Lab::with("sort", &[]) else { return };
    let (recording, sort) = lab.record_during("-a", |_| lab.run("./sort 400"));
    let stacks = recording.stacks.of("sort").through("sort");
    recording.expect_count(stacks.total(), sort.seconds_in("sort"), HZ, 15.0);
    stacks.expect_share(99.0, |stack| stack.root() == "_start");
}

#[test]
fn no_target_means_the_whole_machine() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let _existing = lab.start("./split 60000");
    let stacks = lab.record("--duration 0.4").stacks.of("split");
    stacks.expect_share(95.0, |stack| stack.passes_through(&["_start", "main", "heavy"]));
}

#[test]
fn a_cgroup_includes_its_descendants_and_nothing_beside_or_above_it() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let Some(top) = Cgroup::new("nested") else { return };
    let (web, db) = (top.child("web"), top.child("db"));
    lab.run("for name in inside below above beside; do cp split $name; done");
    for name in [web.name.clone(), format!("/{}", web.name), web.path.display().to_string()] {
        let (recording, wanted) = lab.record_during(&format!("-G {name}"), |_| {
            lab.run(&top.around("./above 30"));
            lab.run(&db.around("./beside 30"));
            let later = web.child("later");
            let below = lab.run(&later.child("deeper").around("./below 150"));
            [("below", below), ("inside", lab.run(&web.around("./inside 150")))]
        });
        for (comm, run) in wanted {
            let count = recording.stacks.of(comm).through("main").total();
            recording.expect_count(count, run.seconds_in("main"), HZ, 15.0);
        }
        recording.stacks.expect_share(100.0, |s| ["inside", "below", "sh"].contains(&&*s.comm));
    }
}

#[test]
fn several_cgroups_are_recorded_together_and_a_nested_one_counts_once() {
    let Some(lab) = Lab::with("split", &[]) else { return };
    let (Some(web), Some(db)) = (Cgroup::new("web"), Cgroup::new("db")) else { return };
    let inner = web.child("inner");
    let flags = format!("--aggregate -G {},{},{}", web.name, inner.name, db.name);
    let (recording, seconds) = lab.record_during(&flags, |_| {
        [&inner, &db].map(|cgroup| lab.run(&cgroup.around("./split 200")).seconds_in("main"))
    });
    let count = recording.stacks.through("main").total();
    recording.expect_count(count, seconds.iter().sum(), HZ, 15.0);
}

#[test]
fn a_list_of_cpus_leaves_out_the_others() {
    let Some(lab) = Lab::with("split", &["taskset"]) else { return };
    let cpus = allowed_cpus().first_chunk().copied();
    let Some([other, chosen]) = cpus.or_else(|| skip("two CPUs")) else { return };
    lab.run("cp split elsewhere");
    let (recording, split) = lab.record_during(&format!("-C {chosen} -o out.txt"), |_| {
        lab.run(&format!("taskset -c {other} ./elsewhere 100"));
        lab.run(&format!("taskset -c {chosen} ./split 300"))
    });
    let count = recording.stacks.of("split").through("main").total();
    recording.expect_count(count, split.seconds_in("main"), HZ, 15.0);
    recording.stacks.of("elsewhere").expect_none();
    assert!(parse_script(&lab.read("out.txt")).iter().all(|sample| sample.cpu == chosen));
}
