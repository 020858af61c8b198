//! Opens the events of a target, and turns them on and off.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::ErrorKind;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, bail, ensure};

use super::attr::Abilities;
use super::reader::{Origin, Reader};
use crate::events::{SampledEvent, Scope, Switch, Target, threads_of};
use crate::sys::perf_event::{Attr, PerfEvent, Reading, Who};

/// The most searches for threads. Each finds only those that were started during the last.
const MAX_SEARCHES: usize = 4;

pub struct Events {
    pub sampled: Vec<SampledEvent>,
    /// Those that `-p` stood for at the start.
    pub processes: Vec<u32>,
    target: Target,
    /// For the CPUs on which tasks are followed, and not sampled.
    follower: Attr,
    reader: Arc<Reader>,
    open: Mutex<OpenEvents>,
}

#[derive(Default)]
struct OpenEvents {
    /// Each with its place in the list of sampled events, if it has one.
    all: Vec<(PerfEvent, Option<usize>)>,
    are_enabled: bool,
}

/// Why a thread has no events.
enum Missing {
    Exited,
    Foreign,
}

impl Events {
    pub fn open(
        mut sampled: Vec<SampledEvent>,
        target: &Target,
        abilities: &Abilities,
        reader: Arc<Reader>,
    ) -> Result<Self> {
        // Only -t can do without inheritance, since the new threads of a process need it.
        let inherits = target.scope.is_tasks()
            && (target.inherits || !matches!(target.scope, Scope::Threads(_)));
        let who = if target.scope.is_tasks() { Who::Task(0) } else { Who::Anyone };
        let mut follower = abilities.follower();
        follower.set_inherit(inherits.into());
        follower.set_disabled(1);
        // What can be refused is refused before a command is launched.
        for (event, &cpu) in sampled.iter_mut().zip(target.cpus.iter().cycle()) {
            event.spec.attr.set_inherit(inherits.into());
            event.open(who, cpu).map_err(|error| event.explain(&error, who, cpu))?;
        }
        let (target, open) = (target.clone(), Mutex::default());
        let mut events =
            Self { sampled, processes: target.processes(), target, follower, reader, open };
        match &events.target.scope {
            Scope::Command => {}
            Scope::Machine | Scope::Cgroups(_) => {
                events.target.cpus.iter().try_for_each(|&cpu| events.open_cpu(cpu))?
            }
            Scope::Threads(tids) => {
                for &tid in tids {
                    let is_foreign = matches!(events.open_thread(tid)?, Some(Missing::Foreign));
                    ensure!(
                        !is_foreign,
                        "cannot sample thread {tid}: it is another user's; run perfkit as root with sudo"
                    );
                }
            }
            Scope::Processes(_) => events.processes = events.open_processes()?,
        }
        Ok(events)
    }

    fn lock(&self) -> MutexGuard<'_, OpenEvents> {
        self.open.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A thread that starts during a search may get events of its own beside those that it inherits.
    fn open_processes(&self) -> Result<Vec<u32>> {
        let Scope::Processes(named) = &self.target.scope else { return Ok(Vec::new()) };
        let (mut threads, mut processes, mut foreign) =
            <(BTreeSet<_>, BTreeSet<_>, BTreeSet<_>)>::default();
        for _ in 0..MAX_SEARCHES {
            let before = threads.len();
            for pid in self.target.processes() {
                for tid in threads_of(pid).into_iter().filter(|&tid| threads.insert(tid)) {
                    match self.open_thread(tid)? {
                        Some(Missing::Foreign) if named.contains(&pid) => {
                            bail!(
                                "cannot sample process {pid}: it is another user's; run perfkit as root with sudo"
                            )
                        }
                        Some(Missing::Foreign) => _ = foreign.insert(pid),
                        Some(Missing::Exited) => {}
                        None => _ = processes.insert(pid),
                    }
                }
            }
            if threads.len() == before {
                break;
            }
        }
        if let Some(first) = foreign.first() {
            log::warn!(
                "descendants that are another user's have no samples: {}, first {first}",
                foreign.len()
            );
        }
        Ok(processes.into_iter().collect())
    }

    fn open_thread(&self, tid: u32) -> Result<Option<Missing>> {
        let who = Who::Task(tid);
        for cpu in self.reader.cpus() {
            let is_sampled = self.target.cpus.contains(&cpu);
            for (index, event) in
                self.sampled.iter().enumerate().take(if is_sampled { usize::MAX } else { 1 })
            {
                let attr = if is_sampled { &event.spec.attr } else { &self.follower };
                match PerfEvent::open(attr, who, Some(cpu)) {
                    Ok(opened) => self.add(opened, cpu, is_sampled.then_some(index), Some(tid))?,
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {
                        return Ok(Some(Missing::Exited));
                    }
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                        return Ok(Some(Missing::Foreign));
                    }
                    Err(error) => return Err(event.explain(&error, who, cpu)),
                }
            }
        }
        Ok(None)
    }

    fn open_cpu(&self, cpu: u32) -> Result<()> {
        let open = |who: Who<'_>| {
            self.sampled.iter().enumerate().try_for_each(|(index, event)| {
                let opened = PerfEvent::open(&event.spec.attr, who, Some(cpu));
                self.add(
                    opened.map_err(|error| event.explain(&error, who, cpu))?,
                    cpu,
                    Some(index),
                    None,
                )
            })
        };
        let Scope::Cgroups(cgroups) = &self.target.scope else { return open(Who::Anyone) };
        // An event of a cgroup samples its descendants too.
        let outermost = cgroups.iter().filter(|it| {
            !cgroups.iter().any(|outer| outer.id != it.id && it.path.starts_with(&outer.path))
        });
        for cgroup in outermost {
            let folder = File::open(&cgroup.path)
                .with_context(|| format!("cannot open the cgroup {}", cgroup.name))?;
            open(Who::Cgroup(folder.as_fd()))?;
        }
        Ok(())
    }

    fn add(
        &self,
        opened: PerfEvent,
        cpu: u32,
        index: Option<usize>,
        task: Option<u32>,
    ) -> Result<()> {
        let origin = index.map(|event| Origin {
            event,
            task,
            has_period: self.sampled[event].fixed_period().is_none(),
        });
        self.reader.connect(&opened, cpu, origin)?;
        let mut open = self.lock();
        if open.are_enabled {
            opened.enable()?;
        }
        open.all.push((opened, index));
        Ok(())
    }

    /// Starts on a CPU that has come online.
    pub fn admit(&self, cpu: u32) -> Result<()> {
        if self.target.scope.is_tasks() {
            // The events of a task outlast their CPU's absence.
            ensure!(
                self.reader.cpus().contains(&cpu),
                "it was offline when the events were opened"
            );
            return Ok(());
        }
        self.reader.add_cpu(cpu)?;
        if self.target.is_everywhere || self.target.cpus.contains(&cpu) {
            self.open_cpu(cpu)
        } else {
            Ok(())
        }
    }

    pub fn origin(&self, id: u64) -> Option<Origin> {
        self.reader.origin(id)
    }

    pub fn are_enabled(&self) -> bool {
        self.lock().are_enabled
    }

    /// For each sampled event, the sum of its readings and of the records that found no room.
    pub fn read(&self) -> Vec<(Reading, u64)> {
        let mut sums = vec![(Reading::default(), 0); self.sampled.len()];
        for (event, index) in &self.lock().all {
            if let (Some(index), Ok((reading, lost))) = (*index, event.read_with_lost()) {
                sums[index] = (sums[index].0 + reading, sums[index].1 + lost);
            }
        }
        sums
    }

    fn switch(&self, on: bool) -> std::io::Result<()> {
        let mut open = self.lock();
        open.are_enabled = on;
        open.all.iter().try_for_each(|(event, _)| if on { event.enable() } else { event.disable() })
    }
}

impl Switch for Events {
    /// The command inherits the events of the thread that forks it.
    fn before_launch(&self) -> Result<()> {
        if self.target.scope == Scope::Command {
            let missing = self.open_thread(rustix::thread::gettid().as_raw_pid() as u32)?;
            ensure!(missing.is_none(), "cannot open events for the command: permission denied");
        }
        Ok(())
    }

    fn enable(&self) -> Result<()> {
        self.switch(true).context("cannot enable the event")
    }

    fn disable(&self) -> Result<()> {
        self.switch(false).context("cannot disable the event")
    }
}
