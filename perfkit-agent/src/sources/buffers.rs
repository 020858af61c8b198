//! The perf buffer of each CPU, which belongs to an event that counts nothing.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::events::online_cpus;
use crate::sys::perf_event::{Attr, PerfEvent, RecordBuffer, Who};

pub struct Buffer {
    pub event: PerfEvent,
    records: RecordBuffer,
}

#[derive(Clone, Copy)]
pub struct BufferOptions {
    pub attr: Attr,
    pub who: Who<'static>,
    /// The size to try first, and the least that will do.
    pub bytes: usize,
    pub fewest_bytes: usize,
    /// The reader is woken when one part in this many is full.
    pub wake_at: usize,
}

pub struct Buffers {
    pub by_cpu: BTreeMap<u32, Buffer>,
    /// With the size that the limit on locked memory allowed.
    pub options: BufferOptions,
}

impl Buffers {
    /// Opens one on every CPU, since a task may map code on one that is not sampled.
    pub fn open(mut options: BufferOptions) -> Result<Self> {
        loop {
            let mut buffers = Self { by_cpu: BTreeMap::new(), options };
            match online_cpus()?.into_iter().try_for_each(|cpu| buffers.add(cpu)) {
                Err(_) if options.bytes > options.fewest_bytes => options.bytes /= 2,
                outcome => return outcome.map(|()| buffers),
            }
        }
    }

    /// Replaces what it had for a CPU.
    pub fn add(&mut self, cpu: u32) -> Result<()> {
        let BufferOptions { mut attr, who, bytes, wake_at, .. } = self.options;
        attr.set_watermark(1);
        attr.wakeup_watermark = (bytes / wake_at).max(1) as u32;
        attr.set_sample_id_all(1);
        attr.set_use_clockid(1);
        attr.clockid = libc::CLOCK_MONOTONIC;
        let event = PerfEvent::open(&attr, who, Some(cpu))
            .with_context(|| format!("cannot follow processes on CPU {cpu}"))?;
        let records = RecordBuffer::map(&event, bytes.div_ceil(rustix::param::page_size())).context(
            "cannot map a buffer for each CPU; raise `ulimit -l` or kernel.perf_event_mlock_kb, or \
             grant CAP_IPC_LOCK",
        )?;
        self.by_cpu.insert(cpu, Buffer { event, records });
        Ok(())
    }

    /// Calls `each` with the CPU, the type, the `misc` field and the body of every waiting record.
    pub fn drain(&mut self, mut each: impl FnMut(u32, u32, u32, &[u8])) {
        for (&cpu, buffer) in &mut self.by_cpu {
            buffer.records.drain(|kind, misc, body| each(cpu, kind, misc.into(), body));
        }
    }
}
