//! The statements that a query takes on Trino.

use anyhow::Result;

use super::notices::tell;
use crate::analysis::hotspots::{Job, PhaseGroup};
use crate::analysis::sql::{self, Grain, SurveyRow, Table};
use crate::analysis::{Filter, Outcome, Selected, Window};
use crate::formats::parquet::stored_frame;
use crate::net::trino::{Failure, Trino};
use crate::profile::{Loss, Profile};
use crate::usage::ensure_usage;

/// Trino sums the samples that `grain` does not keep apart.
pub fn select(
    trino: &Trino,
    table: &Table,
    filter: &Filter,
    weigh: bool,
    grain: Grain,
    sink: &mut dyn FnMut(Selected) -> Result<()>,
) -> Result<Outcome> {
    let query = grain.sql(table, filter)?;
    let (mut outcome, limits) = survey(trino, table, filter, weigh)?;
    let mut batch = Profile { unix_offset: Some(0), ..Profile::default() };
    for (reason, &count) in &outcome.lost {
        let reason = batch.text(reason);
        batch.losses.push(Loss { reason, count });
    }
    sink(Selected { batch, weights: Vec::new(), limits })?;
    trino.query(&query, &mut |rows| {
        let selected = grain.batch(rows, limits, stored_frame)?;
        outcome.kept += selected.batch.samples.iter().map(|it| it.count).sum::<u64>();
        outcome.rates.add(&selected.batch);
        sink(selected)
    })?;
    tell(filter, &outcome);
    Ok(outcome)
}

pub fn hotspots(
    trino: &Trino,
    table: &Table,
    filter: &Filter,
    job: &Job,
) -> Result<(Vec<PhaseGroup>, Outcome)> {
    let query = job.sql(table, filter)?;
    let (mut outcome, _) = survey(trino, table, filter, false)?;
    let groups = job.groups(trino.rows(&query)?, &mut outcome)?;
    tell(filter, &outcome);
    Ok((groups, outcome))
}

fn survey(trino: &Trino, table: &Table, filter: &Filter, weigh: bool) -> Result<(Outcome, Window)> {
    ensure_usage!(!filter.skip_damaged, "Trino cannot skip files; drop --skip-damaged or --trino");
    declare(trino, table)?;
    let rows: Vec<SurveyRow> = trino.rows(&sql::survey(table, filter)?)?;
    let weigh = weigh || filter.from.or(filter.to).is_some();
    if weigh && rows.iter().any(|row| row.has_gaps) {
        log::warn!(
            "on Trino, a sample of an event that is not a clock weighs 1/frequency, so weights \
             and the window's edges may differ from the embedded engine's"
        );
    }
    sql::outcome(rows, filter, weigh)
}

fn declare(trino: &Trino, table: &Table) -> Result<()> {
    match trino.execute(&table.create()) {
        Err(error)
            if Failure::is(&error, "NOT_FOUND") || Failure::is(&error, "SCHEMA_NOT_FOUND") =>
        {
            trino.execute(&table.create_schema())?;
            trino.execute(&table.create())
        }
        outcome => outcome,
    }?;
    match trino.execute(&table.refresh()) {
        Err(error) if Failure::is(&error, "PERMISSION_DENIED") => {
            log::warn!("the latest days may be missing: you may not run {}", table.refresh());
            Ok(())
        }
        outcome => outcome,
    }
}
