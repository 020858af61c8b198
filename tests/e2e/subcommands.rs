//! `doctor`, `list`, `completions` and `--help`.

use crate::harness::Lab;

#[test]
fn doctor_passes_a_machine_that_can_record() {
    let Some(lab) = Lab::new(&[]) else { return };
    let report = lab.run("perfkit doctor").stdout;
    assert!(report.contains("BTF"), "{report}");
}

#[test]
fn doctor_gives_the_remedy_for_missing_privileges_and_missing_btf() {
    let Some(lab) = Lab::new(&["setpriv", "unshare", "mount"]) else { return };
    let report = lab.attempt_as_nobody("doctor").expect_status(1).stdout;
    assert!(report.contains("sudo"), "{report}");
    let run = lab.attempt_with_own_mounts("mount -t tmpfs none /sys/kernel/btf; perfkit doctor");
    let report = run.expect_status(1).stdout;
    assert!(report.contains("CONFIG_DEBUG_INFO_BTF"), "{report}");
}

#[test]
fn list_shows_the_events_and_can_be_narrowed() {
    let Some(lab) = Lab::new(&[]) else { return };
    let all = lab.run("perfkit list --all").stdout;
    for event in ["cpu-clock", "page-faults", "cycles", "L1-dcache-load-misses"] {
        assert!(all.contains(event), "{all}");
    }
    let clocks = lab.run("perfkit list clock").stdout;
    assert!(clocks.contains("task-clock") && !clocks.contains("page-faults"), "{clocks}");
}

#[test]
fn bash_completes_subcommands_and_flags() {
    let Some(lab) = Lab::for_any_user(&["bash"]) else { return };
    let script = r#"source <(perfkit completions bash)
        COMP_WORDS=(perfkit "$@") COMP_CWORD=$#
        _perfkit perfkit "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo "${COMPREPLY[@]}""#;
    lab.write("complete.sh", script);
    assert_eq!(lab.run("bash complete.sh reco").stdout, "record\n");
    assert_eq!(lab.run("bash complete.sh record --aggr").stdout, "--aggregate\n");
    for shell in ["zsh", "fish"] {
        assert!(lab.run(&format!("perfkit completions {shell}")).stdout.contains("call-graph"));
    }
}

#[test]
fn every_subcommand_has_help() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let help = lab.run("perfkit --help").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let names = Vec::from_iter(listed.filter_map(|line| line.split_whitespace().next()));
    assert!(names.contains(&"record"), "{help}");
    for name in names.into_iter().filter(|name| *name != "help") {
        let help = lab.run(&format!("perfkit {name} --help")).stdout;
        assert!(help.contains(&format!("Usage: perfkit {name}")), "{help}");
    }
}
