//! [`Filter`] and the window, as conditions on a store's rows.

use std::collections::BTreeSet;

use anyhow::Result;
use regex::Regex;

use super::{Table, is_match, joined, text};
use crate::analysis::idle::{INTERRUPTS, LEAVES};
use crate::analysis::{Bound, Filter};

const DAY: i128 = 86_400_000_000_000;
/// In the year 2116. The sum of two times up to this one fits a `bigint`.
const LATEST: i128 = (1 << 62) - 1;

pub(super) const IS_CLOCKED: &str =
    "(starts_with(event, 'cpu-clock') OR starts_with(event, 'task-clock')) AND period > 0";

/// The rows of the hosts and days that can count, each with its `weight` in nanoseconds.
pub(super) fn weighed(table: &Table, filter: &Filter) -> Result<String> {
    let mut conditions = vec!["true".to_owned()];
    if !filter.hosts.is_empty() {
        conditions
            .push(format!("host IN ({})", joined(filter.hosts.iter().map(|it| text(it)), ", ")));
    }
    // A file lies under the day on which it starts, and a sample may reach back before its file.
    for (bound, relation, margin) in [(filter.from, ">=", -DAY), (filter.to, "<=", DAY)] {
        if let Some(Bound::Date(date)) = bound {
            let day = jiff::Timestamp::from_nanosecond((date + margin).clamp(0, LATEST))?;
            conditions.push(format!("date {relation} '{}'", day.strftime("%Y-%m-%d")));
        }
    }
    Ok(format!(
        "weighed AS (
  SELECT *, \"$path\" AS path, if({IS_CLOCKED},
    period, coalesce(1000000000 / nullif(frequency, 0), 0) * count) AS weight
  FROM {} WHERE {})",
        table.path(),
        conditions.join(" AND ")
    ))
}

/// The time that offsets count from.
pub(super) fn origin(table: &Table) -> String {
    format!("(SELECT min(time_ns) FROM {} WHERE lost IS NULL)", table.path())
}

/// `--from` and `--to` in Unix nanoseconds.
pub(super) fn limits(table: &Table, filter: &Filter) -> [String; 2] {
    [(filter.from, 0), (filter.to, LATEST)].map(|(bound, open)| match bound {
        Some(Bound::Date(date)) => date.clamp(0, LATEST).to_string(),
        Some(Bound::Offset(offset)) => {
            format!("({} + {})", origin(table), LATEST.min(offset.into()))
        }
        None => open.to_string(),
    })
}

/// The start of a query. Its `selected` has the rows that pass, and their weight `inside` the window.
pub fn selected(table: &Table, filter: &Filter) -> Result<String> {
    let [from, to] = limits(table, filter);
    let (mut conditions, mut inside) = (conditions(filter)?, "weight".to_owned());
    if filter.from.or(filter.to).is_some() {
        inside = format!("least(time_ns, {to}) - greatest(time_ns - weight, {from})");
        conditions.push(format!("time_ns >= {from}"));
        conditions.push(format!("{inside} >= sign(weight)"));
    }
    Ok(format!(
        "WITH {},\nselected AS (\n  SELECT *, {inside} AS inside FROM weighed\n  WHERE {})",
        weighed(table, filter)?,
        conditions.join("\n    AND ")
    ))
}

fn conditions(filter: &Filter) -> Result<Vec<String>> {
    let numbers = |list: &[u32]| Vec::from_iter(list.iter().map(u32::to_string));
    let texts = |list: &[String]| Vec::from_iter(list.iter().map(|it| text(it)));
    let mut lists = vec![
        ("cpu".to_owned(), numbers(&filter.cpus)),
        ("coalesce(pid, tid)".into(), numbers(&filter.pids)),
        ("coalesce(tid, pid)".into(), numbers(&filter.tids)),
        ("thread".into(), texts(&filter.comms)),
        ("state".into(), filter.states.iter().map(|state| text(state.name())).collect()),
    ];
    for key in BTreeSet::from_iter(filter.labels.iter().map(|(key, _)| key)) {
        let values = filter.labels.iter().filter(|it| it.0 == *key).map(|it| text(&it.1));
        let labels = "CAST(json_parse(labels) AS map(varchar, varchar))";
        lists.push((format!("element_at({labels}, {})", text(key)), values.collect()));
    }
    let lists = lists.into_iter().filter(|(_, values)| !values.is_empty());
    let mut all = vec!["lost IS NULL".to_owned()];
    all.extend(lists.map(|(column, values)| format!("{column} IN ({})", values.join(", "))));
    for (list, test) in [(&filter.events, event as fn(&str) -> String), (&filter.cgroups, cgroup)] {
        if !list.is_empty() {
            all.push(format!("({})", joined(list.iter().map(|it| test(it)), " OR ")));
        }
    }
    if filter.drop_idle {
        all.push(format!("NOT ({})", idle()));
    }
    let has_frame = |pattern: &Regex| {
        is_match("name", pattern).map(|test| format!("any_match(stack, name -> {test})"))
    };
    all.extend(filter.focus.as_ref().map(has_frame).transpose()?);
    all.extend(filter.ignore.as_ref().map(has_frame).transpose()?.map(|it| format!("NOT {it}")));
    Ok(all)
}

fn event(wanted: &str) -> String {
    let [whole, modified, termed] = ["", ":", "/"].map(|end| text(&format!("{wanted}{end}")));
    format!(
        "event = {whole} OR starts_with(event, {modified}) OR starts_with(event, {termed}) \
         OR split_part(replace(event, ',', '/'), '/', 2) = {whole}"
    )
}

fn cgroup(wanted: &str) -> String {
    let parts = wanted.split('/').filter(|part| !matches!(*part, "" | "."));
    let folder = format!("/{}", String::from_iter(parts.map(|part| format!("{part}/"))));
    format!("cgroup <> '' AND starts_with(cgroup || '/', {})", text(&folder))
}

fn idle() -> String {
    format!(
        "any_match(slice(stack, greatest(1, length(rtrim(kinds, 'UKJM'))), cardinality(stack)),
        name -> name IN ({}))
      OR coalesce(coalesce(pid, tid) = 0, thread = 'swapper')
        AND none_match(stack, name -> regexp_like(name, {}))",
        joined(LEAVES.map(text), ", "),
        text(&format!(r"_interrupt\z|\A(?:{})", INTERRUPTS.join("|")))
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_narrow_the_days() {
        let table = Table::new("hive", "default", "s3://bucket");
        let noon = Some(Bound::Date(20_000 * DAY + DAY / 2));
        let dated = Filter { from: noon, to: noon, ..Filter::default() };
        let days = "date >= '2024-10-03' AND date <= '2024-10-05'";
        assert!(selected(&table, &dated).unwrap().contains(days));
    }
}
