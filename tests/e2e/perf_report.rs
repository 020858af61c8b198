//! perfkit's shares of perf's own recordings are those of `perf report`.

use std::collections::BTreeMap;

use crate::harness::{Lab, Stacks, public_corpus};

/// By comm.
type Periods = BTreeMap<String, u64>;

/// For each event, or `None` if this perf cannot read the file.
fn perfs_periods(lab: &Lab, file: &str) -> Option<BTreeMap<String, Periods>> {
    let flags = "--stdio --force --no-children --no-group --no-branch-stack -g none -F period,comm";
    let report = lab.attempt(&format!("perf report -i '{file}' {flags} -w 20,20 -t '|'"));
    let (mut events, mut event) = (BTreeMap::<_, Periods>::new(), "");
    for line in report.stdout.lines() {
        if line.starts_with("# Samples: ") {
            event = line.split('\'').nth(1).unwrap();
        } else if let Some((period, comm)) = line.split_once('|').filter(|_| !line.starts_with('#'))
        {
            let sum = events.entry(event.to_owned()).or_default().entry(comm.trim().to_owned());
            *sum.or_default() += period.trim().parse::<u64>().unwrap();
        }
    }
    (report.status == 0 && !events.is_empty()).then_some(events)
}

/// Returns how many events perf found, if it reads the file.
pub fn expect_perfs_shares(lab: &Lab, file: &str) -> Option<usize> {
    let events = perfs_periods(lab, file)?;
    for (event, theirs) in &events {
        lab.run(&format!(
            "perfkit convert '{file}' --idle -e '{event}' --weight period -o a.folded"
        ));
        let mut ours = Periods::new();
        for stack in Stacks::parse(&lab.read("a.folded")).0 {
            *ours.entry(stack.comm).or_default() += stack.count;
        }
        // Equal sums give equal shares.
        assert_eq!(&ours, theirs, "{event} in {file}");
    }
    Some(events.len())
}

#[test]
fn each_comm_of_each_event_has_perfs_share_in_the_public_corpus() {
    let Some(corpus) = public_corpus() else { return };
    let Some(lab) = Lab::for_any_user(&["perf"]) else { return };
    let files = std::fs::read_dir(format!("{corpus}/perf-data")).unwrap();
    let compared = files.filter_map(|it| expect_perfs_shares(&lab, it.unwrap().path().to_str()?));
    // Those that perf 6.1 reads.
    assert!(compared.count() >= 11);
}
