//! The source whose programs unwind and count stacks in the kernel.

mod chains;
mod counts;
mod cpus;
mod filter;
mod interrupts;
mod kprobes;
mod losses;
pub mod probes;
pub mod programs;
mod ring;
mod ring_buffers;
mod sampler;
mod targets;
mod uprobes;
mod waits;

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::os::fd::OwnedFd;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use perfkit_common::config::Config;
use perfkit_common::frame::Frame;
use perfkit_common::maps::{KNOWN_CHAINS, REPORTED_SLOTS, TABLE_WORDS};
use perfkit_common::reason::Loss;
use perfkit_common::wait::ParkedHead;

use self::chains::Chains;
use self::counts::Counts;
use self::cpus::Cpus;
use self::filter::CgroupFilter;
use self::losses::{COUNTER_WORDS, Losses};
use self::probes::Probes;
use self::programs::{Programs, require_privileges};
use self::ring::RingReader;
use self::ring_buffers::RingBuffers;
use self::sampler::Sampler;
use self::targets::Targets;
use super::{
    CallGraph, Chain, HeapMaps, Message, Opened, Options, Source, TakeCounts, UnwinderMaps,
    kernel_limits,
};
use crate::arch;
use crate::events::{EventSpec, Rate, SampledEvent, Scope, Switch, Target};
use crate::processes::{KernelRuntimes, Record};
use crate::profile::Event;
use crate::sys::bpf::KernelMap;

struct Ebpf {
    /// Shared with what loads the stages.
    programs: Rc<RefCell<Programs>>,
    ring: RingReader,
    chains: Chains,
    cpus: Cpus,
    counts: Option<Arc<Mutex<Counts>>>,
    targets: Arc<Targets>,
    losses: Losses,
    cgroup_filter: Option<CgroupFilter>,
    off_cpu: bool,
    /// A waker may be any process.
    wakers: bool,
    /// What keeps the probes of events in place.
    _links: Vec<OwnedFd>,
}

/// In the agent, a thread's objects are sampled about once in so many nanoseconds at most.
const CHEAP_PAUSE: u64 = 5_000_000;

/// Checks that this kernel and this user can sample with eBPF, by setting it all up.
pub fn probe() -> Result<()> {
    let event = SampledEvent::new(EventSpec::parse("cpu-clock")?, Rate::Frequency(1))?;
    let target = Target::new(Scope::Command, None, Vec::new())?;
    open(vec![event], &target, &Options::default())?.maps.runtimes.load_all_stages()
}

pub fn open(events: Vec<SampledEvent>, target: &Target, options: &Options) -> Result<Opened> {
    require_privileges()?;
    let sampler = Sampler::new(events, target)?;
    let config = config(&sampler.events, target, options)?;
    let cpu_limit = sampler.cpus.last().map_or(1, |cpu| cpu + 1);
    let object = options.object.as_deref().unwrap_or(arch::EBPF_OBJECT);
    // Counting goes on for long, and meets more code on more CPUs. More room takes longer to set up.
    let shares = if options.counting { (2 + target.cpus.len() / 16).min(8) } else { 1 };
    let table_words = shares * TABLE_WORDS;
    let mut programs = Programs::load(object, &config, cpu_limit, table_words)?;
    let sites = uprobes::find(&sampler.events, target)?;
    let needs_probes = options.alloc.is_some() || !sites.is_empty();
    let probes =
        needs_probes.then(|| Probes::new(object, &mut programs).map(Arc::new)).transpose()?;
    let mut links = kprobes::attach(&sampler.events, &mut programs)?;
    if let Some(probes) = &probes {
        links.extend(uprobes::attach(&sites, target, probes)?);
    }
    let probes = probes.filter(|_| options.alloc.is_some());
    let heap = probes.clone().map(|probes| heap_maps(probes, &mut programs)).transpose()?;
    let mut buffers = RingBuffers::new(&mut programs, config.ring_bytes as usize)?;
    let cpus =
        buffers.add_during(&target.cpus, || Cpus::open(&sampler, &mut programs, options))??;
    buffers.iter_mut().try_for_each(|buffer| cpus.wake_on(buffer))?;
    let counters =
        Arc::new(programs.words("COUNTERS", sampler.slot(cpu_limit, 0) * COUNTER_WORDS)?);
    let targets = Arc::new(Targets::new(sampler, target, counters.clone(), probes, &mut programs)?);
    let counts = options.counting.then(|| Counts::new(&mut programs)).transpose()?;
    let (wake, processes) = (cpus.wake.try_clone()?, targets.processes.iter().copied().collect());
    let (files, chunks) = (programs.map("FILES")?, programs.map("CHUNKS")?);
    let runtimes = programs.map("RUNTIMES")?;
    let cgroup_filter = filter::install(&options.filter, &mut programs)?;
    let programs = Rc::new(RefCell::new(programs));
    let loader = programs.clone();
    let maps = UnwinderMaps {
        files: KernelMap(Some(files)),
        chunks: KernelMap(Some(chunks)),
        tables: programs.borrow().words("TABLES", table_words)?,
        runtimes: KernelRuntimes::new(runtimes, move |stage| loader.borrow_mut().load_stage(stage)),
        reported: programs.borrow().words("REPORTED", REPORTED_SLOTS)?,
    };
    let chains = Chains::new(programs.borrow().words("KNOWN", KNOWN_CHAINS)?);
    let source = Ebpf {
        chains,
        cgroup_filter,
        off_cpu: options.off_cpu,
        wakers: options.wakers,
        _links: links,
        counts: counts.map(|counts| Arc::new(Mutex::new(counts))),
        losses: Losses::new(counters),
        programs,
        ring: RingReader::new(buffers),
        cpus,
        targets,
    };
    Ok(Opened { source: Box::new(source), maps, wake, processes, heap })
}

fn heap_maps(probes: Arc<Probes>, programs: &mut Programs) -> Result<HeapMaps> {
    programs.attach("ending_heap", "signal_deliver")?;
    programs.attach("ending_cause", "sched_process_exit")?;
    let (blocks, go) = (programs.map("BLOCKS")?, programs.map("GO_HEAPS")?);
    Ok(HeapMaps { probes, blocks: KernelMap(Some(blocks)), go: KernelMap(Some(go)) })
}

fn config(events: &[SampledEvent], target: &Target, options: &Options) -> Result<Config> {
    let always_copy = options.call_graph == CallGraph::Dwarf;
    // Copies of stacks take most of the room, and come as fast as samples do.
    let bytes_a_cpu = match events {
        _ if always_copy => 8 << 20,
        [only] if only.is_slow() => 2 << 20,
        _ => 4 << 20,
    };
    let period = |event: &SampledEvent| {
        event.clock_period().or(event.fixed_period().filter(|_| event.spec.has_hits()))
    };
    let precise = (0..).zip(events).filter(|(_, event)| event.spec.attr.precise_ip() > 0);
    let clock = (0..).zip(events).find_map(|(index, event)| Some((index, event.clock_period()?)));
    let (wait_event, wait_period) = clock.unwrap_or_default();
    let copy_limits =
        events.iter().map(|it| kernel_limits::copy_nanoseconds(&it.spec.attr, always_copy));
    Ok(Config {
        seed: std::hash::RandomState::new().hash_one(0),
        periods: std::array::from_fn(|index| events.get(index).and_then(period).unwrap_or(0)),
        wait_period,
        wait_event,
        alloc_interval: options.alloc.map_or(0, |alloc| alloc.interval),
        alloc_pause: if options.alloc.is_some_and(|it| it.is_cheap) { CHEAP_PAUSE } else { 0 },
        alloc_event: events.iter().position(|it| it.spec.name == Event::ALLOCATED).unwrap_or(0)
            as u64,
        events: events.len() as u32,
        precise_events: precise.map(|(index, _): (u32, _)| 1 << index).sum(),
        ring_bytes: ring_buffers::size(bytes_a_cpu, target.cpus.len()) as u64,
        filter: targets::filter_for(&target.scope)?,
        counting: options.counting.into(),
        keep_idle: options.keep_idle.into(),
        always_copy: always_copy.into(),
        pid_namespace: programs::pid_namespace(),
        rules: options.filter.kinds(),
        inherits: target.inherits.into(),
        address_mask: arch::native_address_mask(),
        page_bytes: rustix::param::page_size() as u64,
        copy_nanoseconds: copy_limits.min().unwrap_or(u64::MAX),
    })
}

impl Source for Ebpf {
    fn events(&self) -> &[SampledEvent] {
        &self.targets.sampler.events
    }

    fn switch(&self) -> Arc<dyn Switch> {
        self.targets.clone()
    }

    fn read(&mut self, _: u64, into: &mut Vec<(u64, Message)>) {
        // A sample can be read only after the mappings that it needs, so these are read second.
        self.ring.drain(&mut self.chains, |time, message| into.push((time, message)));
        self.read_side_band(into);
        self.programs.borrow_mut().show_messages();
    }

    fn read_side_band(&mut self, into: &mut Vec<(u64, Message)>) {
        let mut throttles = Vec::new();
        self.cpus.drain(|time, record| {
            match &record {
                &Record::Throttle { id, on } => return throttles.push((id, on, time)),
                Record::Cgroup { path, .. } => {
                    self.cgroup_filter.iter_mut().for_each(|it| it.created(path))
                }
                _ => {}
            }
            let is_wanted = self.targets.wants(&record, self.wakers);
            into.extend(is_wanted.then_some((time, Message::SideBand(record))));
        });
        for (id, on, time) in throttles {
            if let Some(&slot) = self.cpus.slots.get(&id) {
                let events = &self.targets.sampler.events;
                self.losses.throttle(slot, events[slot % events.len()].rate, on, time);
            }
        }
    }

    fn has_backlog(&self) -> bool {
        self.ring.has_backlog()
    }

    fn keep_reading_during(&mut self, work: &mut dyn FnMut()) {
        self.ring.read_ahead_during(work);
    }

    fn admit_cpu(&mut self, cpu: u32) -> Result<()> {
        if self.targets.sampler.cpus.contains(&cpu)
            && let Some(buffer) = self.ring.buffers.add(cpu)?
        {
            self.cpus.wake_on(buffer)?;
        }
        self.cpus.admit(cpu, &self.targets.sampler, &mut self.losses)
    }

    fn has_waits(&self) -> bool {
        self.off_cpu
    }

    fn waiting_threads(&mut self) -> Result<Vec<(ParkedHead, Vec<Frame>)>> {
        waits::list(&mut self.programs.borrow_mut())
    }

    fn counts(&self) -> Option<TakeCounts> {
        let counts = self.counts.clone()?;
        Some(Box::new(move || counts.lock().unwrap_or_else(PoisonError::into_inner).take()))
    }

    fn chain(&self, hash: u64) -> Option<Arc<Chain>> {
        Some(self.chains.get(hash))
    }

    fn end_batch(&mut self, now: u64) -> Vec<(Loss, u64)> {
        self.cgroup_filter.iter_mut().for_each(CgroupFilter::refresh);
        self.chains.sweep(now);
        self.losses.take(&self.targets.sampler, now)
    }
}
