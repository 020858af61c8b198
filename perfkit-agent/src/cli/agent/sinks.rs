//! The flags that say where the agent's counts go. SIGHUP applies them afresh.

use anyhow::Result;

use super::remote::RemoteArgs;
use super::store::StoreArgs;
use crate::agent::{Health, NamedSink, Stdout};

#[derive(clap::Args)]
#[command(next_help_heading = "Sinks")]
pub struct SinkArgs {
    /// Print a JSON line for each stack and interval [default, if no other sink is named]
    #[arg(long)]
    stdout: bool,

    #[command(flatten)]
    store: StoreArgs,

    #[command(flatten)]
    remote: RemoteArgs,
}

impl SinkArgs {
    pub fn uses_stdout(&self) -> bool {
        let others = [self.store.is_used(), self.remote.is_used()];
        self.stdout || !others.contains(&true)
    }

    /// Refuses what is wrong, without creating, locking or sending anything.
    pub fn check(&self) -> Result<()> {
        self.store.check()?;
        self.remote.check()
    }

    pub fn open(&self, health: &Health) -> Result<Vec<NamedSink>> {
        let mut sinks = self.remote.open(health)?;
        sinks.extend(self.store.open(&self.remote, health)?);
        if self.uses_stdout() {
            sinks.push(("stdout".into(), Box::new(Stdout::open(health.sink("stdout"))?)));
        }
        Ok(sinks)
    }
}
