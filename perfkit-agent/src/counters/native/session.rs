//! A counter for a request's target, which a run turns on and off.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use tokio::sync::watch;

use super::counter::Counter;
use super::event::Event;
use crate::counters::Request;
use crate::events::{Scope, Switch, online_cpus};
use crate::sys::monotonic_now;
use crate::sys::perf_event::Who;

pub struct Session {
    counter: Mutex<Counter>,
    follows_command: bool,
    /// Whether the command's exec enables the events, so that none of perfkit's work is counted.
    starts_at_exec: bool,
    /// Monotonic nanoseconds.
    pub enabled_at: watch::Sender<Option<u64>>,
}

impl Session {
    /// Whatever the kernel refuses, it refuses here, before a command is launched.
    pub fn open(request: &Request) -> Result<Self> {
        Self::with_room(request, 0)
    }

    /// One that may come to count as many cgroups as `room`.
    pub fn with_room(request: &Request, room: usize) -> Result<Self> {
        let target = &request.target;
        let (is_tasks, follows_command) = (target.scope.is_tasks(), target.scope == Scope::Command);
        let starts_at_exec = follows_command && request.schedule.delay.is_zero();
        let mut events = Vec::new();
        for event in &request.events {
            let mut spec = event.spec.clone();
            spec.attr.set_enable_on_exec(starts_at_exec.into());
            events.push(Event::probe(spec, is_tasks, &target.cpus)?);
        }
        let anywhere = is_tasks && !request.per_cpu && target.cpus == online_cpus()?;
        let cpus =
            if anywhere { vec![None] } else { target.cpus.iter().copied().map(Some).collect() };
        let mut counter = Counter::new(events, cpus);
        let tasks = |tids: &[u32]| Vec::from_iter(tids.iter().copied().map(Who::Task));
        match &target.scope {
            Scope::Machine => counter.add(&[Who::Anyone])?,
            Scope::Processes(pids) => counter.add(&tasks(&threads_of(pids)))?,
            Scope::Threads(tids) => counter.add(&tasks(tids))?,
            Scope::Cgroups(cgroups) => counter.start_cgroups(cgroups, cgroups.len().max(room))?,
            Scope::Command => {}
        }
        if counter.events.iter().any(|event| event.supported && event.user_only) {
            log::warn!(
                "events in the kernel, such as context switches, are left out; run perfkit as root to count them"
            );
        }
        let (counter, enabled_at) = (Mutex::new(counter), watch::Sender::new(None));
        Ok(Self { counter, follows_command, starts_at_exec, enabled_at })
    }

    pub fn counter(&self) -> MutexGuard<'_, Counter> {
        self.counter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Switch for Session {
    fn before_launch(&self) -> Result<()> {
        if self.follows_command {
            // The command inherits the events of the thread that forks it.
            self.counter().add(&[Who::Task(0)]).context("cannot follow the command")?;
        }
        Ok(())
    }

    fn enable(&self) -> Result<()> {
        let now = monotonic_now();
        if !self.starts_at_exec {
            self.counter().switch(true)?;
        }
        self.enabled_at.send_replace(Some(now));
        Ok(())
    }

    fn disable(&self) -> Result<()> {
        self.counter().switch(false)
    }
}

/// Listed once only: a thread that starts later inherits its events, and would count twice.
fn threads_of(pids: &[u32]) -> Vec<u32> {
    let folders = pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")));
    folders.flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}
