//! `--counters`: finds containers and units as they come and go, and keeps their totals.

use std::os::fd::OwnedFd;
use std::os::unix::fs::DirEntryExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};

use super::Health;
use crate::counters::{Event, Members, Reading, Request, Value, Watch};
use crate::events::cgroup::unified_root;
use crate::events::{Cgroup, Schedule, Scope, Target};
use crate::processes::Owner;
use crate::profile::Map;
use crate::sources::TargetFilter;

/// The totals of a cgroup that is gone stay this long, for a last scrape.
const LINGER: Duration = Duration::from_secs(300);
/// The hierarchy is searched at most this often.
const SEARCH_GAP: Duration = Duration::from_secs(1);

/// Counts on a thread of its own, which ends with the process.
pub fn start(
    events: Vec<Event>,
    target: &Target,
    rules: TargetFilter,
    (delay, every): (Duration, Duration),
    health: Arc<Health>,
) -> Result<()> {
    let mut owners = Owners {
        root: unified_root().context("--counters needs cgroup v2, which is not mounted")?,
        within: if let Scope::Cgroups(cgroups) = &target.scope { cgroups.clone() } else { vec![] },
        rules,
        created: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)
            .context("cannot watch for new cgroups")?,
        next_search: Instant::now(),
        is_blind: false,
    };
    let watch = Watch::open(Request {
        target: Target { command: None, ..target.clone() },
        events,
        schedule: Schedule::default(),
        interval: None,
        per_cpu: false,
        child_stdout_to_stderr: false,
    });
    let mut last_seen: Map<String, Instant> = Map::default();
    let mut add = move |readings: &[Reading]| {
        let (mut totals, now) = (health.counters.lock(), Instant::now());
        for reading in readings {
            let Some(cgroup) = &reading.cgroup else { continue };
            last_seen.insert(cgroup.clone(), now);
            let totals = totals.entry(cgroup.clone()).or_default();
            for count in reading.counts.iter().filter(|it| it.value != Value::NotSupported) {
                let gain = if let Value::Counted(gain) = count.value { gain } else { 0.0 };
                *totals.entry(count.key()).or_default() += gain;
            }
        }
        last_seen.retain(|_, seen| now - *seen < LINGER + every);
        totals.retain(|cgroup, _| last_seen.contains_key(cgroup));
        Ok(())
    };
    std::thread::Builder::new().spawn(move || {
        std::thread::sleep(delay);
        if let Err(error) = watch.run(&mut owners, every, &mut add) {
            log::error!("--counters has stopped, and sampling goes on: {error:#}");
        }
    })?;
    Ok(())
}

/// The cgroups of containers and units.
struct Owners {
    root: PathBuf,
    /// Those of `-G`, if any.
    within: Vec<Cgroup>,
    rules: TargetFilter,
    created: OwnedFd,
    next_search: Instant,
    /// Whether some folder could not be watched.
    is_blind: bool,
}

impl Members for Owners {
    fn wait(&mut self, limit: Duration) -> bool {
        let rest = self.next_search.saturating_duration_since(Instant::now()).min(limit);
        std::thread::sleep(rest);
        let mut fds = [PollFd::new(&self.created, PollFlags::IN)];
        let ready = poll(&mut fds, (limit - rest).try_into().ok().as_ref());
        self.is_blind || ready.is_ok_and(|ready| ready > 0)
    }

    fn list(&mut self) -> Vec<Cgroup> {
        while rustix::io::read(&self.created, &mut [0; 4096]).is_ok() {}
        (self.next_search, self.is_blind) = (Instant::now() + SEARCH_GAP, false);
        let (mut found, mut pending) = (Vec::new(), vec![(self.root.clone(), String::new())]);
        while let Some((folder, above)) = pending.pop() {
            self.is_blind |=
                inotify::add_watch(&self.created, &folder, WatchFlags::CREATE).is_err();
            let entries = folder.read_dir().into_iter().flatten().flatten();
            for entry in entries.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())) {
                let (path, own) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
                let (name, owner) = (format!("{above}/{own}"), Owner::of(&own));
                let is_within = |top: &Cgroup| path.starts_with(&top.path);
                if owner.container.or(owner.unit).is_some()
                    && self.rules.admits_cgroup(&path)
                    && (self.within.is_empty() || self.within.iter().any(is_within))
                {
                    let (name, path) = (name.clone(), path.clone());
                    found.push(Cgroup { name, path, id: entry.ino(), v1: false });
                }
                // What runs inside a container counts as the container's.
                if owner.container.is_none() {
                    pending.push((path, name));
                }
            }
        }
        found
    }
}
