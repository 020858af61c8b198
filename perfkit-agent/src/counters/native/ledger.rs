//! The totals that the eBPF programs keep for each cgroup, from one event for each CPU.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail, ensure};
use aya::maps::{HashMap, Map, MapData};
use aya::programs::{ProgramError, RawTracePoint, RawTracePointRunOptions, TestRun};
use perfkit_common::count::{CountConfig, MAX_EVENTS, NO_SLOT, Total};

use super::event::Event;
use super::group::{Group, since};
use crate::arch::EBPF_OBJECT;
use crate::events::Cgroup;
use crate::sources::ebpf::programs::Programs;
use crate::sys::bpf::{SharedWords, create_event_array, store_descriptor};
use crate::sys::perf_event::{Reading, Who};

/// The large maps that only sampling uses.
const UNUSED: [&str; 10] = [
    "COUNTS_EVEN",
    "COUNTS_ODD",
    "KNOWN",
    "REPORTED",
    "RUNTIMES",
    "PROGRAMS",
    "FILES",
    "CHUNKS",
    "TABLES",
    "CGROUPS",
];
const WORDS: usize = size_of::<Total>() / 8;

pub struct Ledger {
    /// One for each CPU.
    pub groups: Vec<Group>,
    programs: Programs,
    config: CountConfig,
    slots: HashMap<MapData, u64, u32>,
    free: Vec<u32>,
    totals: SharedWords,
    /// The totals as they were last taken.
    last: Vec<Reading>,
    /// The kernel empties the array when this is closed.
    _events: OwnedFd,
}

impl Ledger {
    /// Makes room for `capacity` cgroups at a time, all of one hierarchy.
    pub fn open(events: &[Event], cpus: &[u32], capacity: usize, v1: bool) -> Result<Self> {
        ensure!(events.len() <= MAX_EVENTS, "eBPF counts at most {MAX_EVENTS} events");
        let (slots, v1) = (capacity as u32 + 1, v1.into());
        let config = CountConfig { events: events.len() as u32, slots, v1, is_untimed: 0 };
        match Self::load(config, events, cpus) {
            // Some builds of 6.12 lack the helper that gives times, which only multiplexing needs.
            Err(_) if !events.iter().any(|event| event.supported && event.can_wait()) => {
                Self::load(CountConfig { is_untimed: 1, ..config }, events, cpus)
            }
            outcome => outcome,
        }
    }

    fn load(config: CountConfig, events: &[Event], cpus: &[u32]) -> Result<Self> {
        let cpu_limit = cpus.iter().max().map_or(0, |last| last + 1);
        let totals = config.total_index(cpu_limit, 0, 0);
        let mut sizes = vec![("SLOTS", config.slots), ("TOTALS", totals)];
        sizes.extend(UNUSED.map(|name| (name, 1)));
        let mut programs =
            Programs::create(EBPF_OBJECT, ("COUNT_CONFIG", bytemuck::bytes_of(&config)), &sizes)?;

        let array = create_event_array(config.event_index(cpu_limit, 0))
            .context("cannot make an array of events")?;
        let mut groups = Vec::new();
        for &cpu in cpus {
            let group = Group::open(events, Who::Anyone, Some(cpu))?;
            for ((index, opened), event) in (0..).zip(&group.opened).zip(events) {
                let Some(opened) = opened else { continue };
                store_descriptor(array.as_fd(), config.event_index(cpu, index), opened.as_fd())
                    .with_context(|| format!("eBPF cannot read {}", event.spec.name))?;
            }
            groups.push(group);
        }
        programs.attach("count_switch", "sched_switch")?;
        programs.attach("count_now", "cgroup_attach_task")?;
        let Map::ArrayOfMaps(holder) = programs.take("EVENTS")? else {
            bail!("EVENTS is no array of maps")
        };
        store_descriptor(holder.fd().as_fd(), 0, array.as_fd())
            .context("cannot hand the events to eBPF")?;
        Ok(Self {
            groups,
            config,
            slots: programs.map("SLOTS")?,
            free: (NO_SLOT + 1..config.slots).rev().collect(),
            totals: programs.words("TOTALS", totals as usize * WORDS)?,
            last: vec![Reading::default(); totals as usize],
            programs,
            _events: array,
        })
    }

    /// An empty one for as many cgroups.
    pub fn reopen(&self, events: &[Event], cpus: &[u32]) -> Result<Self> {
        Self::load(self.config, events, cpus)
    }

    /// Gives a cgroup a slot. Running tasks are credited to it from the next `settle`.
    pub fn add(&mut self, cgroup: &Cgroup) -> Result<u32> {
        ensure!(
            u32::from(cgroup.v1) == self.config.v1,
            "{} is in another hierarchy than the other cgroups; use only v1 or only v2",
            cgroup.name
        );
        let most = self.config.slots - 1;
        let slot =
            self.free.pop().with_context(|| format!("cannot count more than {most} cgroups"))?;
        self.slots.insert(cgroup.id, slot, 0)?;
        Ok(slot)
    }

    /// Frees a slot. It has to be settled and taken once more before the next `add`.
    pub fn remove(&mut self, cgroup: &Cgroup, slot: u32) -> Result<()> {
        self.free.push(slot);
        Ok(self.slots.remove(&cgroup.id)?)
    }

    /// Has each CPU credit the cgroup that it is running.
    pub fn settle(&mut self) -> Result<()> {
        let program: &mut RawTracePoint = self.programs.program("count_now")?.try_into()?;
        for group in &self.groups {
            match program.test_run(RawTracePointRunOptions { cpu: group.cpu, args: [0; 12] }) {
                // The CPU has gone offline, and has nothing to add.
                Err(ProgramError::SyscallError(call))
                    if call.io_error.raw_os_error() == Some(libc::ENXIO) => {}
                outcome => _ = outcome.context("cannot read the counts of a CPU")?,
            }
        }
        Ok(())
    }

    /// What each event has gained for a slot on a CPU since the last call.
    pub fn take(&mut self, slot: u32, cpu: u32) -> impl Iterator<Item = Reading> {
        (0..self.config.events).map(move |event| {
            let index = self.config.total_index(cpu, slot, event) as usize;
            let words: [u64; WORDS] =
                std::array::from_fn(|word| self.totals[index * WORDS + word].load(Relaxed));
            let Total { value, running, waiting } = bytemuck::cast(words);
            since(
                Reading { value, enabled: running.wrapping_add(waiting), running },
                &mut self.last[index],
            )
        })
    }
}
