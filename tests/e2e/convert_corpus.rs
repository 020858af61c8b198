//! `perfkit convert` on files from other projects, and on the cases from their bug reports.

use std::collections::BTreeMap;
use std::fs;

use crate::convert::folded;
use crate::harness::{Lab, public_corpus};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/corpus/text");
const PUBLIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared/corpus/public");

#[test]
fn the_cases_from_bug_reports_fold_as_expected() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    let names = fs::read_dir(CASES).unwrap().map(|it| it.unwrap().path().display().to_string());
    let cases = Vec::from_iter(names.filter_map(|it| Some(it.strip_suffix(".txt")?.to_owned())));
    assert_eq!(cases.len(), 13);
    for case in cases {
        let expected = fs::read_to_string(format!("{case}.expected.folded")).unwrap();
        assert_eq!(
            folded(&lab, &format!("'{case}.txt' -e '*' --weight samples")),
            expected,
            "{case}"
        );
    }
}

/// The cells of each row in a section of the public corpus's list.
fn listed(section: &str) -> Option<Vec<Vec<String>>> {
    let text = fs::read_to_string(format!("{}/SOURCES.md", public_corpus()?)).unwrap();
    let text = text.split("\n## ").find(|it| it.starts_with(section)).unwrap();
    let rows = text.lines().filter_map(|line| line.strip_prefix("| ")).skip(1);
    let rows = Vec::from_iter(rows.map(|row| row.split(" | ").map(String::from).collect()));
    assert!(!rows.is_empty());
    Some(rows)
}

fn rows(folded: &str) -> impl Iterator<Item = (&str, u64)> {
    folded
        .lines()
        .map(|line| line.rsplit_once(' ').unwrap())
        .map(|it| (it.0, it.1.parse().unwrap()))
}

/// The samples in a file, and the sum of their periods.
fn totals(lab: &Lab, path: &str, events: &str) -> Vec<u64> {
    let total = |weight| {
        rows(&folded(lab, &format!("'{path}' {events} --weight {weight}"))).map(|it| it.1).sum()
    };
    vec![total("samples"), total("period")]
}

fn numbers(cell: &str) -> impl Iterator<Item = u64> {
    cell.split([' ', ',']).filter_map(|word| word.parse().ok())
}

#[test]
fn public_text_and_pprof_give_their_totals() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    for row in listed("perf-script").into_iter().flatten() {
        let expected = [2, 3].map(|cell| numbers(&row[cell]).next().unwrap());
        assert_eq!(
            totals(&lab, &format!("{PUBLIC}/perf-script/{}", row[0]), "-e '*'"),
            expected,
            "{}",
            row[0]
        );
    }
    for row in listed("pprof").into_iter().flatten() {
        let expected = Vec::from_iter(numbers(&row[3]));
        assert_eq!(totals(&lab, &format!("{PUBLIC}/pprof/{}", row[0]), ""), expected, "{}", row[0]);
    }
}

/// Takes off both sides what the other collapsers tidy away or add.
fn tidied(folded: &str) -> BTreeMap<String, u64> {
    let name = |name: &str| {
        let name = ["_[k]", "_[j]", "_[i]"].iter().fold(name, |it, end| it.trim_end_matches(end));
        let name = name.trim_start_matches('L').split('(').next().unwrap();
        // inferno also finishes half-demangled Rust names, so of those only the words can match.
        if name.contains(['$', '<', '{']) {
            let name =
                name.rsplit_once("::h").filter(|it| it.1.len() == 16).map_or(name, |it| it.0);
            return String::from_iter(name.split('$').step_by(2))
                .replace(|it: char| !it.is_alphanumeric(), "");
        }
        name.replace(['"', '\'', '[', ']'], "").trim_end().replace(' ', "_")
    };
    let mut sums = BTreeMap::new();
    for (stack, weight) in rows(folded) {
        let names = Vec::from_iter(stack.replace("->", ";").split(';').map(name));
        *sums.entry(names.join(";")).or_default() += weight;
    }
    sums
}

#[test]
fn public_text_gives_the_stacks_that_its_projects_publish() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    for row in listed("perf-script").into_iter().flatten().filter(|row| row[4] != "none published")
    {
        let stem = row[0].split_once(".txt").unwrap().0;
        let theirs = fs::read_to_string(format!("{PUBLIC}/perf-script/{stem}.upstream.folded"));
        let ours = tidied(&folded(
            &lab,
            &format!("'{PUBLIC}/perf-script/{}' -e '*' --weight period", row[0]),
        ));
        // They drop later events and a last sample. With the totals checked, equal sums leave no room.
        for (stack, weight) in tidied(&theirs.unwrap()) {
            assert!(
                ours.get(&stack) >= Some(&weight),
                "{stem}: {stack} {weight} is not in {ours:#?}"
            );
        }
    }
}
