//! Collects stacks: loads the kernel programs, supplies their unwind tables, and drains their maps.
//!
//! The owner runs [`Capture::follow`] whenever it has nothing else to do, and takes a [`Batch`] from
//! time to time. Frames are files and offsets until the batch is named.

mod batch;
mod cgroups;
mod chains;
mod codes;
mod collector;
mod copied_code;
mod counts;
mod cpus;
mod files;
mod finish;
mod hosts;
mod kernel_limits;
mod losses;
mod multiplexing;
mod open;
pub mod owner;
mod parked;
mod processes;
mod ring;
mod rules;
mod side_band;
mod tables;
mod targets;
mod task;
mod waits;

use std::hash::BuildHasher;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Once};
use std::time::Duration;

use anyhow::Result;
use perfkit_common::config::Config;
use perfkit_common::maps::{KNOWN_CHAINS, REPORTED_SLOTS, TABLE_WORDS};
use rustix::event::epoll;
use tokio::io::unix::AsyncFd;

pub use batch::{Batch, RawStack, Tally};
use collector::{Collector, State};
use counts::Counts;
use cpus::Cpus;
use ring::{Message, Ring};
pub use rules::TargetFilter;
use side_band::Record;
use targets::Targets;

use crate::events::{EventSpec, Hotplug, Rate, Sampler, Scope, Switch, Target};
use crate::programs::{self, Programs, require_privileges};
use crate::sys::monotonic_now;

/// After work, the agent rests this long, which bounds its wake-ups on a machine that forks a lot.
const REST: Duration = Duration::from_millis(1);
/// Below this frequency a process that ends within a longer rest is seldom sampled anyway.
const SLOW_HZ: u64 = 250;
const SLOW_REST: Duration = Duration::from_millis(8);

/// How user stacks are unwound.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CallGraph {
    /// In the kernel, by unwind tables, with the agent finishing what it cannot.
    #[default]
    Auto,
    FramePointers,
    /// In the agent, from copies.
    Dwarf,
}

#[derive(Default)]
pub struct Options {
    pub call_graph: CallGraph,
    /// Count samples in the kernel, and keep no time or CPU.
    pub counting: bool,
    pub keep_idle: bool,
    /// Sample waits too. The event must be a clock.
    pub off_cpu: bool,
    /// Finds the task in a command line or a cgroup path.
    pub task: Option<regex::bytes::Regex>,
    pub rules: TargetFilter,
    /// An eBPF object to load in place of the built-in one.
    pub object: Option<Vec<u8>>,
}

enum Item {
    Record(Record),
    Message(Message),
}

pub struct Capture {
    programs: Programs,
    ring: Ring,
    cpus: Cpus,
    hotplug: Hotplug,
    counts: Option<Counts>,
    /// Readable when the ring or a side-band buffer wants reading.
    wake: AsyncFd<OwnedFd>,
    /// Read, and too recent to be sure that nothing earlier is still to come.
    pending: Vec<(u64, Item)>,
    collector: Collector,
}

/// Checks that this kernel and this user can sample, by setting it all up.
pub fn probe() -> Result<()> {
    require_privileges()?;
    let target = Target::new(Scope::Command, None, Vec::new())?;
    let sampler = Sampler::new(EventSpec::parse("cpu-clock")?, Rate::Frequency(1), &target)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _entered = runtime.enter();
    Capture::new(sampler, &target, &Options::default()).map(drop)
}

impl Capture {
    /// Sets everything up, and leaves the sampler disabled. It needs tokio's I/O.
    pub fn new(sampler: Sampler, target: &Target, options: &Options) -> Result<Self> {
        let hotplug = Hotplug::watch();
        let always_copy = options.call_graph == CallGraph::Dwarf;
        // Copies of stacks take most of the room, and come as fast as samples do.
        let bytes_a_cpu = match sampler.rate {
            _ if always_copy => 8 << 20,
            Rate::Frequency(..SLOW_HZ) => 2 << 20,
            _ => 4 << 20,
        };
        let ring_bytes = (sampler.events().by_cpu.len() * bytes_a_cpu).next_power_of_two();
        let ring_bytes = ring_bytes.clamp(2 * bytes_a_cpu, 8 * bytes_a_cpu);
        let config = Config {
            seed: std::hash::RandomState::new().hash_one(0),
            clock_period: sampler.clock_period().unwrap_or(0),
            tracepoint_period: if let Rate::Period(period) = sampler.rate { period } else { 0 },
            ring_bytes: ring_bytes as u64,
            filter: targets::filter_for(&target.scope)?,
            counting: options.counting.into(),
            keep_idle: options.keep_idle.into(),
            always_copy: always_copy.into(),
            pid_namespace: programs::pid_namespace()?,
            rules: options.rules.kinds(),
            inherits: target.inherits.into(),
            is_precise: (sampler.event.attr.precise_ip() > 0).into(),
            copy_nanoseconds: kernel_limits::copy_nanoseconds(&sampler.event.attr, always_copy),
        };
        let cpu_limit = sampler.cpus.last().map_or(1, |cpu| cpu + 1);
        let object = options.object.as_deref().unwrap_or(programs::OBJECT);
        // Counting goes on for long, and meets more code. More room takes longer to set up.
        let table_words = if options.counting { 3 * TABLE_WORDS } else { TABLE_WORDS };
        let mut programs = Programs::load(object, &config, cpu_limit, table_words)?;
        let wake = epoll::create(epoll::CreateFlags::CLOEXEC)?;
        // Every program must be loaded before a map is taken, which may close it.
        let cpus = Cpus::open(&sampler, &mut programs, options.off_cpu, wake.try_clone()?)?;
        let ring = Ring::new(programs.map("RING")?, ring_bytes);
        cpus.wake_on(&ring.buffer)?;
        let compiler = crate::cfi::Compiler::new(options.call_graph == CallGraph::FramePointers);
        let (tables, chunks) = (programs.words("TABLES", table_words)?, programs.map("CHUNKS")?);
        let counters =
            Arc::new(programs.words("COUNTERS", cpu_limit as usize * losses::COUNTER_WORDS)?);
        let mut collector = Collector {
            targets: Arc::new(Targets::new(sampler, target, counters.clone(), &mut programs)?),
            chains: chains::Chains::new(programs.words("KNOWN", KNOWN_CHAINS)?),
            stores: finish::Stores {
                files: files::Files::new(programs.map("FILES")?),
                tables: tables::Tables::new(tables, chunks, compiler),
                codes: codes::Codes::new(programs.words("REPORTED", REPORTED_SLOTS)?),
                workspace: Box::new(bytemuck::Zeroable::zeroed()),
            },
            runtimes: hosts::RuntimeProcesses::new(programs.map("RUNTIMES")?),
            losses: losses::Losses::new(counters),
            cgroup_rules: options.rules.install(&mut programs)?,
            timeline: !options.counting,
            max_kernel_frames: kernel_limits::kernel_frames(),
            task_pattern: options.task.clone(),
            state: State::new(),
        };
        for &pid in &collector.targets.clone().processes {
            collector.inspect(pid, pid, monotonic_now());
        }
        let counts = options.counting.then(|| Counts::new(&mut programs)).transpose()?;
        let wake = crate::sys::watch(wake)?;
        Ok(Self { programs, ring, cpus, hotplug, counts, wake, pending: Vec::new(), collector })
    }

    /// What a run turns on and off.
    pub fn switch(&self) -> Arc<dyn Switch> {
        self.collector.targets.clone()
    }

    /// The totals of all batches so far.
    pub fn tally(&self) -> &Tally {
        &self.collector.state.tally
    }

    /// Follows processes and finishes stacks until `done` resolves.
    pub async fn follow<T>(&mut self, done: impl Future<Output = T>) -> T {
        // Not at set-up, since a launched command gets the priority that this thread has then.
        static RAISED: Once = Once::new();
        RAISED.call_once(crate::sys::process::raise_priority);
        let is_slow = matches!(self.collector.targets.sampler.rate, Rate::Frequency(..SLOW_HZ));
        let work = async {
            loop {
                let is_idle = self.pending.is_empty() && !self.ring.has_read_ahead();
                let has_new_cpu = is_idle
                    && tokio::select! {
                        biased;
                        () = self.hotplug.announced() => true,
                        ready = self.wake.readable() => {
                            ready.into_iter().for_each(|mut ready| ready.clear_ready());
                            false
                        }
                    };
                if has_new_cpu {
                    self.admit_cpus();
                }
                self.drain(monotonic_now());
                // In tokio's sleep, each record would still wake the thread, for nothing.
                std::thread::sleep(if is_slow { SLOW_REST } else { REST });
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            biased;
            outcome = done => outcome,
            never = work => never,
        }
    }

    /// The samples since the last batch. Once the sampler is disabled, that is all of them.
    pub async fn batch(&mut self) -> Result<Batch> {
        self.admit_cpus();
        // In a timeline a wait is one record, so the unfinished ones are left until the end.
        if self.cpus.interrupts.is_some()
            && (self.counts.is_some() || self.collector.targets.is_over())
        {
            self.drain(monotonic_now());
            self.collector.add_parked(&mut self.programs)?;
        }
        let (mut counted, swapped_at) = (Vec::new(), monotonic_now());
        if let Some(mut counts) = self.counts.take() {
            let swap = tokio::task::spawn_blocking(move || (counts.take(), counts));
            let (taken, counts) = self.follow(swap).await?;
            (counted, self.counts) = (taken?, Some(counts));
        }
        let now = monotonic_now();
        self.drain(now);
        let map_entries = counted.len();
        for (key, count) in counted {
            self.collector.counted(&key, count);
        }
        Ok(Batch { map_entries, ended: (swapped_at, now), ..self.collector.take_batch(now) })
    }

    /// Starts on the CPUs that have come online.
    fn admit_cpus(&mut self) {
        for cpu in self.hotplug.arrivals() {
            self.drain(monotonic_now());
            let Collector { targets, losses, .. } = &mut self.collector;
            match self.cpus.admit(cpu, &targets.sampler, losses) {
                Ok(()) => log::warn!("CPU {cpu} has come online, and is followed from now on"),
                Err(error) => {
                    log::warn!("CPU {cpu} has come online, and has no samples: {error:#}")
                }
            }
            self.collector.record(monotonic_now(), Record::Gap);
        }
    }

    /// Handles everything up to the time `horizon`, which has passed.
    fn drain(&mut self, horizon: u64) {
        let pending = &mut self.pending;
        // A sample can be read only after the mappings that it needs, so these are read second.
        let chains = &mut self.collector.chains;
        self.ring.drain(chains, |time, message| pending.push((time, Item::Message(message))));
        self.cpus.side_band.drain(|time, record| pending.push((time, Item::Record(record))));
        pending.sort_by_key(|&(time, _)| time);
        let due = pending.partition_point(|&(time, _)| time <= horizon);
        // Finishing a stack may wait for a disk, and the kernel's buffer must not.
        let is_copy =
            |(_, item): &(u64, Item)| matches!(item, Item::Message(Message::Unfinished(_)));
        let may_stall = pending[..due].iter().any(is_copy);
        let mut handle = || {
            for (time, item) in pending.drain(..due) {
                match item {
                    Item::Record(record) => self.collector.record(time, record),
                    Item::Message(message) => self.collector.message(time, message),
                }
            }
        };
        if may_stall {
            self.ring.read_ahead_during(handle)
        } else {
            handle()
        }
        self.collector.runtimes.poll(&mut self.collector.state.processes);
        self.programs.show_messages();
    }
}
