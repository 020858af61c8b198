//! Runs `perfkit record`, and reads its folded stacks and summary.

use std::collections::BTreeMap;

use super::{Finished, HZ, Lab, Process, Stacks, stolen_seconds};

const RECORD: &str = "perfkit record -o out.folded --summary summary.json";

pub struct Recording {
    pub stacks: Stacks,
    pub complete: u64,
    pub truncated: BTreeMap<String, u64>,
    pub lost: BTreeMap<String, u64>,
    /// Seconds that a hypervisor took meanwhile.
    pub stolen: f64,
    /// What perfkit and its command printed.
    pub run: Finished,
}

impl Lab {
    /// Records with these arguments, which has to succeed.
    pub fn record(&self, arguments: &str) -> Recording {
        self.record_with(arguments, |_| ()).0
    }

    /// Records a target for as long as `work` takes, which is given perfkit's process.
    pub fn record_during<T>(
        &self,
        arguments: &str,
        work: impl FnOnce(&Process) -> T,
    ) -> (Recording, T) {
        // The command lasts until its stdin is closed.
        self.record_with(&format!("{arguments} -- sh -c 'echo ready 1; exec cat'"), |perfkit| {
            perfkit.figure("ready");
            work(perfkit)
        })
    }

    /// Starts perfkit, does `work` at once, and waits for perfkit to end.
    pub fn record_with<T>(
        &self,
        arguments: &str,
        work: impl FnOnce(&Process) -> T,
    ) -> (Recording, T) {
        let stolen_before = stolen_seconds();
        let perfkit = self.start(&format!("{RECORD} {arguments}"));
        let outcome = work(&perfkit);
        let run = perfkit.finish().expect_status(0);
        let stolen = stolen_seconds() - stolen_before;

        let stacks = Stacks::parse(&self.read("out.folded"));
        let summary: serde_json::Value = serde_json::from_str(&self.read("summary.json")).unwrap();
        let is_other = arguments.contains("perf-event") || self.has("perfkit");
        assert!(is_other || summary["backend"] == "ebpf", "eBPF was passed over: {}", run.stderr);
        let reasons = |field: &str| serde_json::from_value(summary[field].clone()).unwrap();
        let (truncated, lost): (BTreeMap<_, u64>, _) = (reasons("truncated"), reasons("lost"));
        let complete = summary["complete"].as_u64().unwrap();
        assert_eq!(summary["samples"], stacks.total(), "the summary and the stacks disagree");
        assert_eq!(complete + truncated.values().sum::<u64>(), stacks.total(), "{summary}");
        (Recording { stacks, complete, truncated, lost, stolen, run }, outcome)
    }
}

impl Process {
    /// Waits for a perfkit that has no command to be set up. It catches SIGTERM, enables its
    /// events, and then makes the timer of its schedule.
    pub fn wait_until_recording(&self) {
        self.wait_until("it has a timer", || {
            let open = std::fs::read_dir(format!("/proc/{}/fd", self.pid())).unwrap();
            let mut files = open.filter_map(|entry| entry.ok()?.path().read_link().ok());
            files.any(|file| file.as_os_str() == "anon_inode:[timerfd]")
        });
    }
}

impl Recording {
    pub fn all_lost(&self) -> u64 {
        self.lost.values().sum()
    }

    /// Requires `count` to be within `percent` of the samples due from so much CPU time. Stolen time
    /// may add samples, or turn them into losses. Other losses may stand for 2% of them.
    #[track_caller]
    pub fn expect_count(&self, count: u64, seconds: f64, hz: f64, percent: f64) {
        let (due, lost, stolen) = (seconds * hz, &self.lost, self.stolen);
        let forgiven = (self.all_lost() as f64).min(0.02 * due + stolen * hz);
        let least = due * (1.0 - percent / 100.0) - forgiven;
        let most = due * (1.0 + percent / 100.0) + stolen * hz;
        assert!(
            count > 0 && (least..=most).contains(&(count as f64)),
            "{count} samples, {due:.0} due, lost {lost:?}, {stolen:.2}s stolen:\n{}",
            self.stacks
        );
    }

    /// Requires about the samples due, at the default rate, to a function that `program` timed.
    #[track_caller]
    pub fn expect_sampled(&self, function: &str, program: &Finished) {
        let count = self.stacks.through(function).total();
        self.expect_count(count, program.seconds_in(function), HZ, 15.0);
    }
}
