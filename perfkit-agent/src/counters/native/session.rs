//! A counter for a request's target, which a run turns on and off.

use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, ensure};
use tokio::sync::watch;

use super::counter::Counter;
use super::event::Event;
use crate::counters::Request;
use crate::events::{EventSpec, Scope, Switch, online_cpus};
use crate::sys::monotonic_now;
use crate::sys::perf_event::Who;

pub struct Session {
    counter: Mutex<Counter>,
    /// `None` unless the target is a command, and otherwise whether its children count too.
    command_inherits: Option<bool>,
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
        // Without inheritance, a process still has its later threads.
        let threads_only = !target.inherits && !matches!(target.scope, Scope::Threads(_));
        let mut events = Vec::new();
        for mut spec in request.events.iter().flat_map(|event| event.specs.clone()) {
            spec.attr.set_enable_on_exec(starts_at_exec.into());
            spec.attr.set_inherit((is_tasks && (target.inherits || threads_only)).into());
            events.push(Event::probe(spec, is_tasks, &target.cpus)?);
        }
        if is_tasks && threads_only {
            inherit_to_threads_only(&mut events)?;
        }
        let mut anywhere = is_tasks && !request.per_cpu && target.cpus == online_cpus()?;
        for same in events.chunk_by(|a, b| a.spec.name == b.spec.name) {
            anywhere &= can_follow(same, &target.cpus);
            let lacking = same.iter().filter(|event| event.is_refused_on(&target.cpus)).count();
            if lacking > 0 && same.iter().any(|event| event.supported) {
                let (name, all) = (&same[0].spec.name, same.len());
                log::warn!("{name} is counted in part: {lacking} of its {all} PMUs lack it");
            }
        }
        let cpus =
            if anywhere { vec![None] } else { target.cpus.iter().copied().map(Some).collect() };
        let mut counter = Counter::new(events, cpus);
        let tasks = |tids: &[u32]| Vec::from_iter(tids.iter().copied().map(Who::Task));
        match &target.scope {
            Scope::Machine => counter.add(&[Who::Anyone])?,
            Scope::Processes(pids) => {
                let mut all = target.processes();
                all.retain(|pid| pids.contains(pid) || may_count(&counter.events, *pid));
                counter.add(&tasks(&threads_of(&all)))?;
            }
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
        let command_inherits = follows_command.then_some(target.inherits);
        Ok(Self { counter, command_inherits, starts_at_exec, enabled_at })
    }

    pub fn counter(&self) -> MutexGuard<'_, Counter> {
        self.counter.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Switch for Session {
    fn before_launch(&self) -> Result<()> {
        if self.command_inherits == Some(true) {
            // The command inherits the events of the thread that forks it.
            self.counter().add(&[Who::Task(0)]).context("cannot follow the command")?;
        }
        Ok(())
    }

    fn needs_pid(&self) -> bool {
        self.command_inherits == Some(false)
    }

    fn before_exec(&self, pid: u32) -> Result<()> {
        self.counter().add(&[Who::Task(pid)]).context("cannot follow the command")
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

/// Whether one event on each of these PMUs can follow a task to any CPU. For only some kinds of
/// core, it takes an event on each CPU to tell the time spent on others from multiplexing.
fn can_follow(same: &[Event], cpus: &[u32]) -> bool {
    let is_covered = |&cpu: &u32| same.iter().any(|event| event.counts_on(Some(cpu)));
    let mut kinds =
        same.iter().filter(|it| it.supported && it.spec.counting.is_of_one_kind_of_core);
    kinds.clone().next().is_none() || kinds.all(|it| !it.needs_cpu) && cpus.iter().all(is_covered)
}

fn inherit_to_threads_only(events: &mut [Event]) -> Result<()> {
    let mut trial = EventSpec::parse("dummy:u")?;
    trial.attr.set_inherit(1);
    trial.attr.set_inherit_thread(1);
    ensure!(
        Event::probe(trial, true, &[])?.supported,
        "--no-inherit needs Linux 5.13 or later to count a process; name its threads with -t"
    );
    events.iter_mut().for_each(|event| event.spec.attr.set_inherit_thread(1));
    Ok(())
}

/// A descendant may belong to another user, which is no reason to count nothing.
fn may_count(events: &[Event], pid: u32) -> bool {
    let event = events.iter().find(|event| event.supported && !event.needs_cpu);
    let refusal = event.and_then(|event| event.open(Who::Task(pid), None).err());
    refusal.inspect(|error| log::warn!("the descendant {pid} is left out: {error:#}")).is_none()
}

/// Listed once only: a thread that starts later inherits its events, and would count twice.
fn threads_of(pids: &[u32]) -> Vec<u32> {
    let folders = pids.iter().flat_map(|pid| std::fs::read_dir(format!("/proc/{pid}/task")));
    folders.flatten().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()).collect()
}
