//! The flags that send a query to Trino, and the statements that a query takes there.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, bail, ensure};

use super::select::{select, tell};
use crate::analysis::hotspots::{Job, PhaseGroup};
use crate::analysis::sql::{self, Grain, SurveyRow, Table};
use crate::analysis::{Filter, Outcome, Selected, Window};
use crate::formats::parquet::{Needs, stored_frame};
use crate::net::trino::{Address, Failure, Trino};
use crate::profile::{Loss, Profile};

#[derive(clap::Args)]
#[command(next_help_heading = "Trino")]
pub struct EngineArgs {
    /// Query an s3:// store on this cluster: http://HOST:PORT/CATALOG/SCHEMA. Signs in with
    /// TRINO_USER, and TRINO_PASSWORD or TRINO_TOKEN
    #[arg(long, value_name = "URL")]
    trino: Option<String>,

    /// Print the SQL for --trino, and run nothing
    #[arg(long, requires = "trino")]
    pub print_sql: bool,

    #[arg(skip)]
    client: OnceLock<Arc<Trino>>,
}

type Sink<'a> = &'a mut dyn FnMut(Selected) -> Result<()>;

impl EngineArgs {
    pub fn is_trino(&self) -> bool {
        self.trino.is_some()
    }

    pub fn print(
        &self,
        paths: &[&Path],
        query: impl Fn(&Table) -> Result<String>,
    ) -> Result<ExitCode> {
        let table = self.table(paths)?.1;
        let statements = [table.create(), table.refresh(), query(&table)?];
        writeln!(std::io::stdout(), "{};", statements.join(";\n\n"))?;
        Ok(ExitCode::SUCCESS)
    }

    /// As [`select`]. Trino sums the samples that `grain` does not keep apart.
    pub fn select(
        &self,
        paths: &[&Path],
        filter: &Filter,
        weigh: bool,
        grain: Grain,
        sink: Sink<'_>,
    ) -> Result<Outcome> {
        if !self.is_trino() {
            let needs = if grain == Grain::Time { Needs::ALL } else { Needs::SUMS };
            return select(paths, filter, weigh, needs, sink);
        }
        let (address, table) = self.table(paths)?;
        let (query, trino) = (grain.sql(&table, filter)?, self.client(&address)?);
        let (mut outcome, limits) = survey(trino, &table, filter, weigh)?;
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
        &self,
        paths: &[&Path],
        filter: &Filter,
        job: &Job,
    ) -> Result<(Vec<PhaseGroup>, Outcome)> {
        let (address, table) = self.table(paths)?;
        let (query, trino) = (job.sql(&table, filter)?, self.client(&address)?);
        let (mut outcome, _) = survey(trino, &table, filter, false)?;
        let groups = job.groups(trino.rows(&query)?, &mut outcome)?;
        tell(filter, &outcome);
        Ok((groups, outcome))
    }

    fn table(&self, paths: &[&Path]) -> Result<(Address, Table)> {
        let address = Address::parse(self.trino.as_deref().unwrap_or_default())?;
        let [path] = paths else { bail!("--trino reads one store; give one s3:// input") };
        let location = path.to_str().filter(|it| it.starts_with("s3://")).with_context(|| {
            format!("Trino cannot read {}; give an s3:// store, or drop --trino", path.display())
        })?;
        let table = Table::new(&address.catalog, &address.schema, location);
        Ok((address, table))
    }

    fn client(&self, address: &Address) -> Result<&Trino> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        let client = Trino::new(address)?;
        Ok(self.client.get_or_init(|| client))
    }
}

fn survey(trino: &Trino, table: &Table, filter: &Filter, weigh: bool) -> Result<(Outcome, Window)> {
    ensure!(!filter.skip_damaged, "Trino cannot skip files; drop --skip-damaged or --trino");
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
