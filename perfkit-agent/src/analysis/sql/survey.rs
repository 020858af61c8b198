//! What a store holds, whatever is selected: an [`Outcome`] from a query that reads no stacks.

use anyhow::{Context, Result};

use super::Table;
use super::filter::{IS_CLOCKED, limits, origin, weighed};
use crate::analysis::{Filter, Outcome, Window};
use crate::profile::State;

/// The seconds in the name of an agent's file.
const SPAN: &str = r"_(\d{1,10})_(\d{1,10})_[^_/]*$";

#[derive(serde::Deserialize)]
pub struct SurveyRow {
    host: String,
    state: String,
    event: String,
    lost: Option<String>,
    count: u64,
    start: Option<i64>,
    first: Option<u64>,
    end: Option<i64>,
    origin: Option<u64>,
    has_cpus: bool,
    /// Some of these samples would weigh the gap to their neighbour in the embedded engine.
    pub has_gaps: bool,
}

pub fn survey(table: &Table, filter: &Filter) -> Result<String> {
    let origin = if filter.has_offsets() { origin(table) } else { "0".into() };
    let mut scope = String::new();
    // As in the embedded engine, files and losses outside the window are in no figure.
    if filter.from.or(filter.to).is_some() {
        let [from, to] = limits(table, filter);
        let [first, last] = [1, 2].map(|group| {
            format!("1000000000 * CAST(regexp_extract(path, '{SPAN}', {group}) AS bigint)")
        });
        scope = format!(
            "WHERE if(lost IS NULL, coalesce({first} <= {to} AND {last} >= {from}, true),
  time_ns > {from} AND time_ns - period < {to})"
        );
    }
    Ok(format!(
        "WITH {}
SELECT host, state, event, lost, sum(count),
  min(time_ns - greatest(weight, coalesce(CAST(round(duration * 1e9) AS bigint), 0))),
  min(time_ns), max(time_ns), min({origin}), bool_or(cpu IS NOT NULL),
  bool_or(lost IS NULL AND NOT ({IS_CLOCKED})
    AND (count = 1 OR frequency = 0))
FROM weighed {scope} GROUP BY 1, 2, 3, 4",
        weighed(table, filter)?
    ))
}

/// All of the outcome but `kept`, and what `--from` and `--to` leave.
pub fn outcome(rows: Vec<SurveyRow>, filter: &Filter, weigh: bool) -> Result<(Outcome, Window)> {
    let origin = rows.iter().find_map(|row| row.origin);
    let mut outcome = Outcome::default();
    for row in rows.into_iter().filter(|row| row.count > 0) {
        if let Some(reason) = row.lost {
            *outcome.lost.entry(reason).or_default() += row.count;
            continue;
        }
        let start = if weigh { row.start.map(i128::from) } else { row.first.map(i128::from) };
        let cover = start.zip(row.end).map(|(start, end)| Window { start, end: end.into() });
        outcome.window = outcome.window.into_iter().chain(cover).reduce(Window::union);
        outcome.first = outcome.first.into_iter().chain(row.first).min();
        outcome.has_cpus |= row.has_cpus;
        outcome.read += row.count;
        outcome.states.insert(State::named(&row.state).context("a state is unknown")?);
        outcome.hosts.extend(Some(row.host).filter(|host| !host.is_empty()));
        if !row.event.is_empty() {
            *outcome.events.entry(row.event).or_default() += row.count;
        }
    }
    if filter.has_offsets() && origin.is_none() {
        return Ok((outcome, Window::ALL));
    }
    let limits = Window::between(filter.from, filter.to, origin.or(Some(0)), Some(0))?;
    Ok((outcome.settled(filter, limits)?, limits))
}
