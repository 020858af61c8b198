//! The whole job as one query for Trino: what [`Tally`](super::Tally) and [`rank`](super::rank) do.

use std::cmp::Reverse;

use anyhow::{Context, Result};

use super::{GroupBy, Hotspot, Job, Owner, Phase, PhaseGroup};
use crate::analysis::sql::{Table, is_match, joined, selected, text};
use crate::analysis::{Filter, Outcome};
use crate::profile::Map;

/// Trino's array constructor takes at most 254 elements.
const LONGEST_ARRAY: usize = 200;
const OWNER: &str = "host, task, thread_id, thread_name";

#[derive(serde::Deserialize)]
pub struct HotspotRow {
    host: String,
    task: String,
    thread_id: Option<u32>,
    thread_name: String,
    /// An index into the job's phases. A row without one counts all of its owner's samples at
    /// one rate, and has the frequency and the event as its `func`.
    phase: Option<usize>,
    /// A row without one counts the samples of its whole group.
    func: Option<String>,
    total: u64,
    own: u64,
}

impl Job {
    pub fn sql(&self, table: &Table, filter: &Filter) -> Result<String> {
        let GroupBy { host, task, thread } = self.group_by;
        let host = if host { "host" } else { "''" };
        let or_pid = "coalesce(nullif(task, ''), CAST(coalesce(pid, tid) AS varchar), '')";
        let task = if task { or_pid } else { "''" };
        let (thread_id, thread_name) =
            if thread { ("coalesce(tid, pid)", "thread") } else { ("CAST(NULL AS bigint)", "''") };
        let frames = if self.kernel {
            "stack"
        } else {
            "if(rtrim(kinds, 'kK') = '', stack, filter(
    zip_with(stack, regexp_extract_all(kinds, '.'), (name, kind) -> if(lower(kind) <> 'k', name)),
    name -> name IS NOT NULL))"
        };
        let (funcs, is_own) = if self.stacks {
            ("ARRAY[coalesce(pattern, array_join(frames, '#')), NULL]", "true")
        } else {
            ("array_distinct(frames || ARRAY[pattern, NULL])", "func = element_at(frames, 1)")
        };
        let tests = self.phases.iter().enumerate().map(|(index, phase)| {
            let test = is_match("searched", &phase.stack.regex)?;
            Ok(format!("\n    if({test}, ROW({index}, CAST({} AS varchar)))", pattern(phase)?))
        });
        let tests = tests.collect::<Result<Vec<_>>>()?;
        let arrays = tests.chunks(LONGEST_ARRAY).map(|it| format!("ARRAY[{}]", it.join(",")));
        let (start, phases) = (selected(table, filter)?, joined(arrays, " || "));
        // The group's own row takes the first place.
        let places = self.limit.min(i32::MAX as usize - 1) + 1;
        Ok(format!(
            "{start},
summed AS (
  SELECT {host} AS host, {task} AS task,
    {thread_id} AS thread_id, {thread_name} AS thread_name, stack, kinds,
    CAST(frequency AS varchar) || ' ' || event AS rate, sum(count) AS samples
  FROM selected WHERE count > 0 GROUP BY 1, 2, 3, 4, 5, 6, 7),
framed AS (
  SELECT *, reverse({frames}) AS frames
  FROM summed),
phased AS (
  SELECT {OWNER}, frames, rate, samples, phase, pattern
  FROM (SELECT *, replace(array_join(frames, '#'), ' ', '') AS searched FROM framed)
  CROSS JOIN UNNEST(filter({phases},
    hit -> hit IS NOT NULL) || ARRAY[ROW(NULL, NULL)]) AS hits (phase, pattern)),
counted AS (
  SELECT {OWNER}, phase, func,
    sum(samples) AS total, sum(if({is_own}, samples, 0)) AS own
  FROM phased CROSS JOIN UNNEST(if(phase IS NULL, ARRAY[rate],
    {funcs})) AS funcs (func)
  GROUP BY 1, 2, 3, 4, 5, 6),
ranked AS (
  SELECT *, row_number() OVER (PARTITION BY {OWNER}, phase
    ORDER BY total DESC, func DESC NULLS FIRST) AS place
  FROM counted)
SELECT {OWNER}, phase, func, total, own FROM ranked WHERE place <= {places} OR phase IS NULL"
        ))
    }

    /// The groups in the rows of [`Job::sql`], in order. `input` learns what was selected.
    pub fn groups(&self, rows: Vec<HotspotRow>, input: &mut Outcome) -> Result<Vec<PhaseGroup>> {
        let mut sums = Map::<_, (u64, Vec<Hotspot>)>::default();
        for HotspotRow { host, task, thread_id, thread_name, phase, func, total, own } in rows {
            let Some(phase) = phase else {
                let rate = func.as_deref().and_then(|rate| rate.split_once(' '));
                let (frequency, event) = rate.context("a row has no event or frequency")?;
                input.rates.note(event, frequency.parse()?);
                input.kept += total;
                continue;
            };
            let sum =
                sums.entry((Owner { host, task, thread_id, thread_name }, phase)).or_default();
            match func {
                Some(func) => sum.1.push(Hotspot { func, total, own }),
                None => sum.0 = total,
            }
        }
        let mut groups = Vec::new();
        for ((owner, phase), (count, mut hotspots)) in sums {
            let phase = self.phases.get(phase).context("Trino answered with an unknown phase")?;
            hotspots.sort_unstable_by_key(|it| Reverse((it.total, it.func.clone())));
            let (phase_name, phase_stack) = (phase.name.clone(), phase.stack.text.clone());
            groups.push(PhaseGroup { owner, phase_name, phase_stack, count, hotspots });
        }
        groups.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        Ok(groups)
    }
}

/// The text of the last of the phase's function patterns that matches, or null.
fn pattern(phase: &Phase) -> Result<String> {
    let cases = phase.functions.iter().rev().map(|it| {
        Ok(format!("\n      WHEN {} THEN {}", is_match("searched", &it.regex)?, text(&it.text)))
    });
    let cases = cases.collect::<Result<String>>()?;
    Ok(if cases.is_empty() { "NULL".into() } else { format!("CASE{cases} END") })
}
