//! Time off the CPU: sets up the programs that sample it, and reads the threads that go on waiting.

use std::fs::File;
use std::io::Read;
use std::os::fd::AsFd;

use anyhow::{Context, Result};
use aya::maps::{Map as KernelMap, MapData};
use aya::programs::Iter;
use perf_event_open_sys::bindings as abi;
use perfkit_common::frame::Frame;
use perfkit_common::wait::ParkedHead;

use super::programs::Programs;
use super::ring::{frames, split};
use crate::arch::NATIVE;
use crate::profile::Map;
use crate::sys::bpf::store_descriptor;
use crate::sys::perf_event::{Attr, PerfEvent, UnreadBuffer, Who};

/// The events whose output interrupts a CPU. They work for as long as this is kept.
pub struct Interrupts {
    array: MapData,
    events: Map<u32, (PerfEvent, UnreadBuffer)>,
}

impl Interrupts {
    /// Replaces what it had for a CPU.
    pub fn open(&mut self, cpu: u32) -> Result<()> {
        let mut attr = Attr { type_: abi::PERF_TYPE_SOFTWARE, ..Attr::default() };
        attr.config = abi::PERF_COUNT_SW_BPF_OUTPUT.into();
        attr.sample_type = abi::PERF_SAMPLE_RAW.into();
        (attr.sample_period, attr.wakeup_watermark) = (1, 1);
        attr.set_watermark(1);
        let open = || {
            let event = PerfEvent::open(&attr, Who::Anyone, Some(cpu))?;
            let buffer = UnreadBuffer::map(&event)?;
            store_descriptor(self.array.fd().as_fd(), cpu, event.as_fd()).map(|()| (event, buffer))
        };
        let opened = open().context("cannot open an event for --off-cpu; check `ulimit -l`")?;
        self.events.insert(cpu, opened);
        Ok(())
    }
}

/// Starts following every thread's waits.
pub fn attach(programs: &mut Programs) -> Result<Interrupts> {
    let KernelMap::PerfEventArray(array) = programs.take("INTERRUPTS")? else {
        anyhow::bail!("INTERRUPTS is no array of events");
    };
    programs.attach("wait_sample", NATIVE.self_interrupt)?;
    let btf = aya::Btf::from_sys_fs().context("cannot read the kernel's BTF")?;
    programs.attach_typed("wait_switch", "sched_switch", &btf)?;
    programs.attach_typed("wait_wakeup", "sched_wakeup", &btf)?;
    programs.attach_typed("wait_birth", "sched_wakeup_new", &btf)?;
    programs.load_iterator("list_parked", &btf)?;
    list(programs)?;
    Ok(Interrupts { array, events: Map::default() })
}

/// The threads that are in a long wait, or in any once the events are disabled, and their kernel frames.
pub fn list(programs: &mut Programs) -> Result<Vec<(ParkedHead, Vec<Frame>)>> {
    let program: &mut Iter = programs.program("list_parked")?.try_into()?;
    let link = program.attach()?;
    let mut bytes = Vec::new();
    read_all(program.take_link(link)?.into_file()?, &mut bytes).context("cannot list threads")?;
    let (mut rest, mut parked) = (&*bytes, Vec::new());
    while !rest.is_empty() {
        let (head, after) = split::<ParkedHead>(rest);
        let kernel_frames;
        (kernel_frames, rest) = after.split_at(head.len as usize * size_of::<Frame>());
        parked.push((head, frames(kernel_frames).collect()));
    }
    Ok(parked)
}

/// An iterator says "again" after each million tasks that gave no output.
fn read_all(mut iterator: File, bytes: &mut Vec<u8>) -> std::io::Result<()> {
    loop {
        match iterator.read_to_end(bytes) {
            Err(error) if error.kind() == std::io::ErrorKind::WouldBlock => {}
            outcome => return outcome.map(drop),
        }
    }
}
