//! The events of each CPU, which are opened again when it comes back online.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Context, Result};
use rustix::event::epoll;

use super::losses::Losses;
use super::side_band::SideBand;
use super::waits::{self, Interrupts};
use crate::events::Sampler;
use crate::programs::Programs;
use crate::sys::perf_event::{PerfEvent, Who};

pub struct Cpus {
    pub side_band: SideBand,
    /// Present if waits are sampled.
    pub interrupts: Option<Interrupts>,
    program: OwnedFd,
    /// A program belongs to a tracepoint on all CPUs, for as long as the event that it was given to.
    tracepoint: Option<OwnedFd>,
    /// The `epoll` that wakes the agent.
    wake: OwnedFd,
}

impl Cpus {
    /// Loads the programs that take samples, and has the sampler's events run them.
    pub fn open(
        sampler: &Sampler,
        programs: &mut Programs,
        off_cpu: bool,
        wake: OwnedFd,
    ) -> Result<Self> {
        let mut cpus = Self {
            side_band: SideBand::open()?,
            program: programs.sampler(sampler.event.is_tracepoint())?.try_clone_to_owned()?,
            interrupts: off_cpu.then(|| waits::attach(programs)).transpose()?,
            tracepoint: None,
            wake,
        };
        cpus.side_band.by_cpu.values().try_for_each(|channel| cpus.wake_on(&channel.event))?;
        for (&cpu, event) in &sampler.events().by_cpu {
            cpus.connect(cpu, event, sampler)?;
        }
        Ok(cpus)
    }

    pub fn wake_on(&self, buffer: impl AsFd) -> Result<()> {
        let edge = epoll::EventFlags::IN | epoll::EventFlags::ET;
        Ok(epoll::add(&self.wake, buffer, epoll::EventData::new_u64(0), edge)?)
    }

    /// Gives new events to a CPU that has come online.
    pub fn admit(&mut self, cpu: u32, sampler: &Sampler, losses: &mut Losses) -> Result<()> {
        self.side_band.listen(cpu)?;
        self.wake_on(&self.side_band.by_cpu[&cpu].event)?;
        if !sampler.cpus.contains(&cpu) {
            return Ok(());
        }
        let event = PerfEvent::open(&sampler.event.attr, Who::Anyone, Some(cpu))?;
        self.connect(cpu, &event, sampler)?;
        let mut events = sampler.events();
        let last = events.by_cpu.remove(&cpu).and_then(|old| old.read().ok());
        losses.restart(cpu, last.unwrap_or_default());
        if events.are_enabled {
            event.enable()?;
        }
        events.by_cpu.insert(cpu, event);
        Ok(())
    }

    fn connect(&mut self, cpu: u32, event: &PerfEvent, sampler: &Sampler) -> Result<()> {
        self.interrupts.iter_mut().try_for_each(|interrupts| interrupts.open(cpu))?;
        if self.tracepoint.is_none() {
            event.set_bpf(self.program.as_fd()).context("cannot attach the eBPF program")?;
        }
        if sampler.event.is_tracepoint() {
            self.tracepoint.get_or_insert(event.as_fd().try_clone_to_owned()?);
        } else if let Some(shared) = self.side_band.by_cpu.get(&cpu) {
            // Throttling is reported only in the sampling event's buffer.
            event.set_output(&shared.event).context("cannot share a perf buffer")?;
        }
        Ok(())
    }
}
