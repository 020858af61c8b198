//! Counting without end, in a set of cgroups that changes.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use super::native::{self, Session};
use super::{Reading, Request, Sink, perf};
use crate::events::{Cgroup, Hotplug, Scope, Switch};

/// How many cgroups can be counted at once.
const ROOM: usize = 1024;

/// The cgroups to count.
pub trait Members {
    /// Waits until a cgroup may have been created, or the time is up, and says which.
    fn wait(&mut self, limit: Duration) -> bool;
    fn list(&mut self) -> Vec<Cgroup>;
}

pub struct Watch {
    request: Request,
    /// `None` if perf has to count.
    session: Option<Session>,
}

impl Watch {
    /// The request's scope is replaced by the members.
    pub fn open(mut request: Request) -> Self {
        request.target.scope = Scope::Cgroups(Vec::new());
        let session = Session::with_room(&request, ROOM)
            .inspect_err(|refusal| log::warn!("{refusal:#}; falling back to `perf stat`"));
        Self { request, session: session.ok() }
    }

    /// Returns only on an error, or when a signal has ended perf.
    pub fn run(self, members: &mut dyn Members, every: Duration, sink: Sink<'_>) -> Result<()> {
        let Some(session) = self.session else {
            return with_perf(self.request, members, every, sink)
                .context("the fallback failed too");
        };
        session.enable()?;
        let (mut counted, mut is_stale) = (Vec::<Cgroup>::new(), true);
        let (mut due, mut hotplug) = (Instant::now() + every, Hotplug::watch());
        loop {
            if is_stale {
                counted.retain(Cgroup::exists);
                let mut new = members.list();
                new.retain(|cgroup| counted.iter().all(|old| old.id != cgroup.id));
                if new.len() > ROOM - counted.len() {
                    log::warn!("only {ROOM} containers and units are counted");
                    new.truncate(ROOM - counted.len());
                }
                if !new.is_empty() {
                    // Taking also frees the places of those that are gone.
                    sink(&native::take(&session, false, &Reading::default())?)?;
                    session.counter().add_cgroups(&new)?;
                    counted.append(&mut new);
                }
            }
            is_stale = members.wait(due.saturating_duration_since(Instant::now()));
            if Instant::now() >= due {
                due = Instant::now() + every;
                session.counter().admit(&hotplug.arrivals(), self.request.target.is_everywhere)?;
                sink(&native::take(&session, false, &Reading::default())?)?;
            }
        }
    }
}

/// perf cannot add a cgroup, so it starts again whenever an interval ends with other members.
fn with_perf(
    mut request: Request,
    members: &mut dyn Members,
    every: Duration,
    sink: Sink<'_>,
) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    request.interval = Some(every);
    loop {
        let cgroups = members.list();
        if cgroups.is_empty() {
            members.wait(every);
            continue;
        }
        request.target.scope = Scope::Cgroups(cgroups.clone());
        let mut until_changed = |readings: &[Reading]| {
            sink(readings)?;
            if members.list() != cgroups {
                bail!("the cgroups changed");
            }
            Ok(())
        };
        match runtime.block_on(perf::count(&request, &mut until_changed)) {
            Err(_) if members.list() != cgroups => {}
            outcome => return outcome.map(drop),
        }
    }
}
