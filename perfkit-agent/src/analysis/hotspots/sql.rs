//! The whole job as one query for Trino: what [`Tally`](super::Tally) and [`rank`](super::rank) do.

use std::cmp::Reverse;

use anyhow::{Context, Result};

use super::{GroupBy, Hotspot, Job, Owner, Phase, PhaseGroup, finish};
use crate::analysis::sql::{Table, counts_in, is_match, joined, selected, sum, text};
use crate::analysis::{Filter, Outcome};
use crate::profile::{Amount, Map, Weighing, Weight};

/// Trino's array constructor takes at most 254 elements.
const LONGEST_ARRAY: usize = 200;
const OWNER: &str = "host, task, thread_id, thread_name";
/// `Profile::source_file`, for a frame's name and module.
const IS_SOURCE: &str = r"regexp_like(it[2], '\A[^\[]') AND NOT regexp_like(it[2], '\.(?:map|so)\z')
      AND NOT starts_with(it[1], '[')";

#[derive(serde::Deserialize)]
pub struct HotspotRow {
    host: String,
    task: String,
    thread_id: Option<u32>,
    thread_name: String,
    /// An index into the job's phases. A row without one counts all of its owner's samples.
    phase: Option<usize>,
    /// A row without one counts the samples of its whole group.
    func: Option<String>,
    /// Samples and their weight.
    total: [u64; 2],
    own: [u64; 2],
}

impl Job {
    /// Without a `weighing`, the query finds the store's first event itself.
    pub fn sql(
        &self,
        table: &Table,
        filter: &Filter,
        weighing: Option<&Weighing>,
    ) -> Result<String> {
        let GroupBy { host, task, thread } = self.group_by;
        let host = if host { "host" } else { "''" };
        let or_pid = "coalesce(nullif(task, ''), CAST(coalesce(pid, tid) AS varchar), '')";
        let task = if task { or_pid } else { "''" };
        let (thread_id, thread_name) =
            if thread { ("coalesce(tid, pid)", "thread") } else { ("CAST(NULL AS bigint)", "''") };
        let frames = if self.kernel {
            "keyed"
        } else {
            "if(rtrim(kinds, 'kK') = '', keyed, filter(
    zip_with(keyed, regexp_extract_all(kinds, '.'), (name, kind) -> if(lower(kind) <> 'k', name)),
    name -> name IS NOT NULL))"
        };
        let (funcs, is_own) = if self.stacks {
            ("ARRAY[coalesce(pattern, joined), NULL]", "true")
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
        let events = counts_in(filter, weighing);
        let samples = sum("samples");
        let weight = if self.weight == Weight::Samples { sum("samples") } else { sum("weight") };
        Ok(format!(
            "{start},
summed AS (
  SELECT {host} AS host, {task} AS task,
    {thread_id} AS thread_id, {thread_name} AS thread_name, stack, kinds,
    if(regexp_like(kinds, '[jJ]'), modules) AS modules, {samples} AS samples, {weight} AS weight
  FROM selected WHERE count > 0 AND {events} GROUP BY 1, 2, 3, 4, 5, 6, 7),
sourced AS (
  SELECT *, if(modules IS NULL, stack, transform(
    zip(stack, modules, regexp_extract_all(kinds, '.')),
    it -> it[1] || if(lower(it[3]) = 'j' AND {IS_SOURCE}, chr(0) || it[2], ''))) AS keyed
  FROM summed),
framed AS (
  SELECT *, array_join(transform(frames, it -> split_part(it, chr(0), 1)), '#') AS joined
  FROM (SELECT *, reverse({frames}) AS frames FROM sourced)),
phased AS (
  SELECT {OWNER}, frames, joined, samples, weight, phase, pattern
  FROM (SELECT *, replace(joined, ' ', '') AS searched FROM framed)
  CROSS JOIN UNNEST(filter({phases},
    hit -> hit IS NOT NULL) || ARRAY[ROW(NULL, NULL)]) AS hits (phase, pattern)),
counted AS (
  SELECT {OWNER}, phase, func,
    sum(samples) AS total, sum(weight) AS weight,
    sum(if({is_own}, samples, 0)) AS own, sum(if({is_own}, weight, 0)) AS own_weight
  FROM phased CROSS JOIN UNNEST(if(phase IS NULL, ARRAY[CAST(NULL AS varchar)],
    {funcs})) AS funcs (func)
  GROUP BY 1, 2, 3, 4, 5, 6),
ranked AS (
  SELECT *, row_number() OVER (PARTITION BY {OWNER}, phase
    ORDER BY weight DESC, func DESC NULLS FIRST) AS place
  FROM counted)
SELECT {OWNER}, phase, func, ARRAY[total, weight], ARRAY[own, own_weight]
FROM ranked WHERE place <= {places}"
        ))
    }

    /// The groups in the rows of [`Job::sql`], in order. `input` learns what was selected.
    pub fn groups(&self, rows: Vec<HotspotRow>, input: &mut Outcome) -> Result<Vec<PhaseGroup>> {
        let mut sums = Map::<_, (Amount, Vec<Hotspot>)>::default();
        for HotspotRow { host, task, thread_id, thread_name, phase, func, total, own } in rows {
            let [total, own] = [total, own].map(|[count, weight]| Amount { weight, count });
            let Some(phase) = phase else {
                input.kept += total.count;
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
        for ((owner, phase), (amount, mut hotspots)) in sums {
            let phase = self.phases.get(phase).context("Trino answered with an unknown phase")?;
            hotspots.sort_unstable_by_key(|it| Reverse((it.total.weight, it.func.clone())));
            let (phase_name, phase_stack) = (phase.name.clone(), phase.stack.text.clone());
            groups.push(PhaseGroup { owner, phase_name, phase_stack, amount, hotspots });
        }
        Ok(finish(groups))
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
