//! What the kernel reports beside samples: forks, execs, exits, mappings and throttling.
//!
//! One dummy event on each CPU is enabled from the start, so that code mapped during a delay is known.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use bytemuck::{Pod, pod_read_unaligned};
use perf_event_open_sys::bindings as abi;

use crate::binary::mappings::{MappedFile, Region};
use crate::events::online_cpus;
use crate::sys::perf_event::{Attr, PerfEvent, RecordBuffer, Who, dummy};

const MOST_PAGES: usize = 64;
const FEWEST_PAGES: usize = 4;
/// Each record ends with the pid, the tid and the time.
const TRAILER: usize = 16;

pub enum Record {
    Fork {
        pid: u32,
        tid: u32,
        parent: u32,
        parent_thread: u32,
    },
    Exec {
        pid: u32,
        name: [u8; 16],
    },
    Exit {
        pid: u32,
        tid: u32,
        parent: u32,
    },
    Map {
        pid: u32,
        tid: u32,
        region: Region,
    },
    KernelSymbol(KernelSymbol),
    Cgroup {
        id: u64,
        path: String,
    },
    Throttle {
        cpu: u32,
        on: bool,
    },
    /// The buffer was full, and records are missing.
    Gap,
}

/// Code that the kernel has just made, such as a BPF program.
pub struct KernelSymbol {
    pub address: u64,
    pub len: u32,
    pub name: String,
}

/// One CPU's event, and its buffer.
pub struct Channel {
    pub event: PerfEvent,
    buffer: RecordBuffer,
}

pub struct SideBand {
    pub by_cpu: BTreeMap<u32, Channel>,
    pages: usize,
}

impl SideBand {
    /// Listens on every CPU, since a task may map code on one that is not sampled.
    pub fn open() -> Result<Self> {
        let mut pages = MOST_PAGES;
        loop {
            let mut side_band = Self { by_cpu: BTreeMap::new(), pages };
            match online_cpus()?.into_iter().try_for_each(|cpu| side_band.listen(cpu)) {
                Err(_) if pages > FEWEST_PAGES => pages /= 2,
                outcome => return outcome.map(|()| side_band),
            }
        }
    }

    /// Replaces what it had for a CPU.
    pub fn listen(&mut self, cpu: u32) -> Result<()> {
        let mut attr = dummy();
        attr.sample_type = (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME).into();
        attr.clockid = libc::CLOCK_MONOTONIC;
        // A short-lived program must be opened before it is gone, so every record wakes the agent.
        attr.wakeup_watermark = 1;
        let flags = [
            Attr::set_watermark,
            Attr::set_use_clockid,
            Attr::set_sample_id_all,
            Attr::set_mmap,
            Attr::set_mmap2,
            Attr::set_comm,
            Attr::set_comm_exec,
            Attr::set_task,
            Attr::set_ksymbol,
            Attr::set_cgroup,
        ];
        flags.iter().for_each(|set| set(&mut attr, 1));
        let event = PerfEvent::open(&attr, Who::Anyone, Some(cpu))
            .with_context(|| format!("cannot follow processes on CPU {cpu}"))?;
        let buffer = RecordBuffer::map(&event, self.pages).context(
            "cannot map a buffer for each CPU; raise `ulimit -l` or kernel.perf_event_mlock_kb, or \
             grant CAP_IPC_LOCK",
        )?;
        self.by_cpu.insert(cpu, Channel { event, buffer });
        Ok(())
    }

    /// Calls `each` with the time of every waiting record.
    pub fn drain(&mut self, mut each: impl FnMut(u64, Record)) {
        for (&cpu, Channel { buffer, .. }) in &mut self.by_cpu {
            buffer.drain(|kind, misc, bytes| {
                if let Some((body, trailer)) = bytes.split_last_chunk::<TRAILER>()
                    && let Some(record) = parse(cpu, kind, misc.into(), body)
                {
                    each(pod_read_unaligned(&trailer[8..]), record);
                }
            });
        }
    }
}

/// The layouts are in `include/uapi/linux/perf_event.h`.
fn parse(cpu: u32, kind: u32, misc: u32, mut body: &[u8]) -> Option<Record> {
    let body = &mut body;
    Some(match kind {
        abi::PERF_RECORD_FORK => {
            let [pid, parent, tid, parent_thread] = take(body)?;
            Record::Fork { pid, tid, parent, parent_thread }
        }
        abi::PERF_RECORD_EXIT => {
            let [pid, parent, tid, _] = take(body)?;
            Record::Exit { pid, tid, parent }
        }
        abi::PERF_RECORD_COMM if misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0 => {
            let [pid, _] = take(body)?;
            Record::Exec { pid, name: std::array::from_fn(|i| body.get(i).copied().unwrap_or(0)) }
        }
        abi::PERF_RECORD_MMAP2 => {
            let [pid, tid] = take(body)?;
            let [start, len, offset]: [u64; 3] = take(body)?;
            let [major, minor] = take(body)?;
            let [inode, generation, _protection] = take(body)?;
            let file = MappedFile::new((major, minor), inode, generation, until_nul(body));
            Record::Map { pid, tid, region: Region { start, end: start + len, offset, file } }
        }
        abi::PERF_RECORD_KSYMBOL => {
            let (address, len, [_kind, flags]) =
                (take(body)?, take(body)?, take::<[u16; 2]>(body)?);
            if u32::from(flags) & abi::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER != 0 {
                return None;
            }
            Record::KernelSymbol(KernelSymbol { address, len, name: text(body).into() })
        }
        abi::PERF_RECORD_CGROUP => Record::Cgroup { id: take(body)?, path: text(body).into() },
        abi::PERF_RECORD_THROTTLE => Record::Throttle { cpu, on: true },
        abi::PERF_RECORD_UNTHROTTLE => Record::Throttle { cpu, on: false },
        abi::PERF_RECORD_LOST => Record::Gap,
        _ => return None,
    })
}

fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(pod_read_unaligned)
}

fn until_nul(bytes: &[u8]) -> &[u8] {
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}

/// A string of the kernel's, which ends at its first zero.
pub fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(until_nul(bytes))
}
