//! The ring buffers that the kernel programs write to: one for each sampled CPU, and one for execs.

use std::collections::BTreeMap;
use std::os::fd::AsFd;

use anyhow::{Context, Result, bail};
use aya::maps::{Map, MapData, RingBuf};

use super::programs::Programs;
use crate::sys::bpf::{create_ring_buffer, store_descriptor};

/// Up to this many CPUs each have the full size. More share that room, until each has an eighth.
const FULL_SIZE_CPUS: usize = 8;
const MAX_THREADS: usize = 64;

pub type Buffer = RingBuf<MapData>;

pub struct RingBuffers {
    /// The size of each CPU's.
    pub bytes: usize,
    array: MapData,
    by_cpu: BTreeMap<u32, Buffer>,
    resets: Buffer,
}

/// The bytes of each buffer, given the power of two that a CPU of a small machine gets.
pub fn size(full: usize, cpus: usize) -> usize {
    if cpus <= 1 {
        return 2 * full;
    }
    (full * FULL_SIZE_CPUS / cpus.next_power_of_two()).clamp(full / 8, full)
}

impl RingBuffers {
    pub fn new(programs: &mut Programs, bytes: usize) -> Result<Self> {
        let Map::ArrayOfMaps(array) = programs.take("RINGS")? else {
            bail!("RINGS is no array of maps")
        };
        Ok(Self { bytes, array, by_cpu: BTreeMap::new(), resets: programs.map("RESETS")? })
    }

    /// Gives buffers to `cpus` while `work` runs. The kernel waits some milliseconds for a grace
    /// period at each, and threads that wait together share one.
    pub fn add_during<T>(&mut self, cpus: &[u32], work: impl FnOnce() -> T) -> Result<T> {
        let (array, bytes) = (&self.array, self.bytes);
        let create_all = |cpus: &[u32]| -> Result<Vec<_>> {
            cpus.iter().map(|&cpu| Ok((cpu, create(array, cpu, bytes)?))).collect()
        };
        std::thread::scope(|scope| {
            let shares = cpus.chunks(cpus.len().div_ceil(MAX_THREADS).max(1));
            let threads = Vec::from_iter(shares.map(|share| {
                (share, std::thread::Builder::new().spawn_scoped(scope, move || create_all(share)))
            }));
            let outcome = work();
            for (share, thread) in threads {
                self.by_cpu.extend(match thread {
                    Ok(thread) => thread.join().unwrap_or_else(|it| std::panic::resume_unwind(it)),
                    Err(_) => create_all(share),
                }?);
            }
            Ok(outcome)
        })
    }

    /// Returns the buffer if it is new. A CPU keeps its own while it is offline.
    pub fn add(&mut self, cpu: u32) -> Result<Option<&Buffer>> {
        if self.by_cpu.contains_key(&cpu) {
            return Ok(None);
        }
        let buffer = create(&self.array, cpu, self.bytes)?;
        Ok(Some(self.by_cpu.entry(cpu).or_insert(buffer)))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Buffer> {
        self.by_cpu.values_mut().chain([&mut self.resets])
    }

    pub fn total_bytes(&self) -> usize {
        self.bytes * self.by_cpu.len()
    }
}

fn create(array: &MapData, cpu: u32, bytes: usize) -> Result<Buffer> {
    let create = || -> Result<Buffer> {
        let buffer = create_ring_buffer(bytes as u32)?;
        store_descriptor(array.fd().as_fd(), cpu, buffer.as_fd())?;
        Ok(Map::RingBuf(MapData::from_fd(buffer)?).try_into()?)
    };
    create().with_context(|| {
        let kilobytes = bytes >> 10;
        format!("cannot make a buffer of {kilobytes} KB for CPU {cpu}; check the limit on memory")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn room_stays_within_32_mb_up_to_64_cpus_and_then_grows_with_them() {
        for cpus in 1..=4096 {
            let each = size(4 << 20, cpus);
            assert!(each.is_power_of_two() && each >= 512 << 10, "{cpus} CPUs: {each}");
            let most = if cpus <= 64 { cpus.clamp(2, 8) * (4 << 20) } else { cpus << 19 };
            assert!(each * cpus <= most, "{cpus} CPUs: {each}");
        }
    }
}
