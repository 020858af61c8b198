//! `perf_event_open`, its ioctls, and the buffer that an event writes its records to.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use perf_event_open_sys::{bindings as abi, ioctls};
use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

use super::check;
use super::event_opener::{self, Request};

/// What an event counts, and how.
pub type Attr = abi::perf_event_attr;

/// An event that counts nothing.
pub fn dummy() -> Attr {
    let config = abi::PERF_COUNT_SW_DUMMY.into();
    Attr { type_: abi::PERF_TYPE_SOFTWARE, config, ..Attr::default() }
}

/// Whose activity an event counts.
#[derive(Clone, Copy, Debug)]
pub enum Who<'a> {
    /// Whatever runs on the CPU.
    Anyone,
    /// One thread; 0 is the caller.
    Task(u32),
    /// The tasks of the cgroup with this folder, and of its descendants.
    Cgroup(BorrowedFd<'a>),
}

/// An event's count, and the nanoseconds for which it was enabled and really counting.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub value: u64,
    pub enabled: u64,
    pub running: u64,
}

impl std::ops::Add for Reading {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            value: self.value + more.value,
            enabled: self.enabled + more.enabled,
            running: self.running + more.running,
        }
    }
}

/// Whether the kernel lets this thread open any event at all.
pub fn is_allowed() -> bool {
    let opened = PerfEvent::open(&dummy(), Who::Task(0), None);
    !opened.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied)
}

/// An open perf event.
#[derive(Debug)]
pub struct PerfEvent(OwnedFd);

impl PerfEvent {
    /// Opens an event on one CPU or, for a task, on whichever CPU it runs.
    pub fn open(attr: &Attr, who: Who<'_>, cpu: Option<u32>) -> io::Result<Self> {
        let mut attr = *attr;
        attr.size = size_of::<Attr>() as u32;
        attr.read_format |=
            u64::from(abi::PERF_FORMAT_TOTAL_TIME_ENABLED | abi::PERF_FORMAT_TOTAL_TIME_RUNNING);
        let (pid, cgroup) = match who {
            Who::Anyone => (-1, None),
            Who::Task(tid) => (tid as i32, None),
            Who::Cgroup(folder) => (-1, Some(folder)),
        };
        // SAFETY: the kernel's structure is made of integers, and names all of its padding.
        let attr = unsafe { std::mem::transmute::<Attr, [u8; size_of::<Attr>()]>(attr) };
        let cpu = cpu.map_or(-1, |cpu| cpu as i32);
        event_opener::open(Request { attr, pid, cpu }, cgroup).map(Self)
    }

    /// Starts counting.
    pub fn enable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the argument is not a pointer.
        check(unsafe { ioctls::ENABLE(self.as_raw_fd(), 0) }).map(drop)
    }

    /// Stops counting.
    pub fn disable(&self) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the argument is not a pointer.
        check(unsafe { ioctls::DISABLE(self.as_raw_fd(), 0) }).map(drop)
    }

    /// Runs `program` at each sample, for as long as the event is open.
    pub fn set_bpf(&self, program: BorrowedFd<'_>) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the argument is not a pointer.
        check(unsafe { ioctls::SET_BPF(self.as_raw_fd(), program.as_raw_fd() as u32) }).map(drop)
    }

    /// Sends this event's records to the buffer of `other`, which must have the same CPU and clock.
    pub fn set_output(&self, other: &PerfEvent) -> io::Result<()> {
        // SAFETY: the descriptor is a perf event, and the argument is not a pointer.
        check(unsafe { ioctls::SET_OUTPUT(self.as_raw_fd(), other.as_raw_fd()) }).map(drop)
    }

    /// The number by which records name this event, and those that tasks have inherited from it.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0;
        // SAFETY: the descriptor is a perf event, and the kernel writes one word.
        check(unsafe { ioctls::ID(self.as_raw_fd(), &mut id) }).map(|_| id)
    }

    /// The count so far.
    pub fn read(&self) -> io::Result<Reading> {
        self.read_with_lost().map(|(reading, _)| reading)
    }

    /// Also gives the records that found no room, if the event has `PERF_FORMAT_LOST`.
    pub fn read_with_lost(&self) -> io::Result<(Reading, u64)> {
        let mut words = [0u64; 4];
        // A pinned event that lost its counter reads as an empty file.
        if rustix::io::read(&self.0, bytemuck::bytes_of_mut(&mut words))? == 0 {
            return Err(io::Error::other("the event could not be kept on a hardware counter"));
        }
        let [value, enabled, running, lost] = words;
        Ok((Reading { value, enabled, running }, lost))
    }
}

impl AsFd for PerfEvent {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl AsRawFd for PerfEvent {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A ring that is never full: since it is mapped read-only, the kernel overwrites its records.
pub struct UnreadBuffer(*mut std::ffi::c_void, usize);

impl UnreadBuffer {
    pub fn map(event: &PerfEvent) -> io::Result<Self> {
        let (anywhere, len) = (std::ptr::null_mut(), 2 * rustix::param::page_size());
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        Ok(Self(unsafe { mmap(anywhere, len, ProtFlags::READ, MapFlags::SHARED, event, 0)? }, len))
    }
}

impl Drop for UnreadBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing refers to it.
        let _ = unsafe { munmap(self.0, self.1) };
    }
}

/// The ring that the kernel writes an event's records to. When it is full, the kernel drops new
/// records and says so in a `PERF_RECORD_LOST`.
pub struct RecordBuffer {
    control: *mut abi::perf_event_mmap_page,
    page_size: usize,
    data_size: usize,
    /// Holds a record that wraps around the end of the ring.
    joined: Vec<u8>,
}

// SAFETY: the mapping belongs to this value alone, and to no particular thread.
unsafe impl Send for RecordBuffer {}

impl RecordBuffer {
    const HEADER: usize = size_of::<abi::perf_event_header>();

    /// Maps a ring of `pages` pages, which must be a power of two.
    pub fn map(event: &PerfEvent, pages: usize) -> io::Result<Self> {
        let page_size = rustix::param::page_size();
        let data_size = pages * page_size;
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel picks the address, so no existing memory is replaced.
        let start = unsafe {
            mmap(std::ptr::null_mut(), page_size + data_size, access, MapFlags::SHARED, event, 0)?
        };
        Ok(Self { control: start.cast(), page_size, data_size, joined: Vec::new() })
    }

    /// Calls `each` with the type, the `misc` field and the body of every waiting record.
    pub fn drain(&mut self, mut each: impl FnMut(u32, u16, &[u8])) {
        // SAFETY: both fields are aligned words of the control page, which lives as long as `self`,
        // and this process touches them only atomically.
        let (head, tail) = unsafe {
            (
                AtomicU64::from_ptr(&raw mut (*self.control).data_head),
                AtomicU64::from_ptr(&raw mut (*self.control).data_tail),
            )
        };
        let end = head.load(Ordering::Acquire);
        let mut position = tail.load(Ordering::Relaxed);
        while position < end {
            // Records are multiples of 8 bytes, so a header never wraps.
            let header = self.bytes(position, Self::HEADER);
            let kind = bytemuck::pod_read_unaligned(&header[..4]);
            let [misc, size]: [u16; 2] = bytemuck::pod_read_unaligned(&header[4..]);
            let size = usize::from(size).max(Self::HEADER);
            each(kind, misc, self.bytes(position + Self::HEADER as u64, size - Self::HEADER));
            position += size as u64;
            tail.store(position, Ordering::Release);
        }
    }

    /// The `length` bytes at `position`, which must lie between the ring's tail and its head.
    fn bytes(&mut self, position: u64, length: usize) -> &[u8] {
        let start = position as usize % self.data_size;
        let before_end = length.min(self.data_size - start);
        let wrapped = (length - before_end).min(start);
        // SAFETY: both ranges lie inside the ring, and the kernel does not write between the tail
        // and the head.
        let (first, second) = unsafe {
            let data = self.control.cast::<u8>().add(self.page_size);
            (
                std::slice::from_raw_parts(data.add(start), before_end),
                std::slice::from_raw_parts(data, wrapped),
            )
        };
        if second.is_empty() {
            return first;
        }
        self.joined.clear();
        self.joined.extend_from_slice(first);
        self.joined.extend_from_slice(second);
        &self.joined
    }
}

impl Drop for RecordBuffer {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and no borrow of it outlives `self`.
        let _ = unsafe { munmap(self.control.cast(), self.page_size + self.data_size) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn records_that_wrap_around_the_ring_arrive_whole() {
        let mut attr = dummy();
        attr.set_exclude_kernel(1);
        attr.set_comm(1);
        let Ok(event) = PerfEvent::open(&attr, Who::Task(0), None) else {
            assert!(std::env::var_os("CI").is_none(), "perf events are not allowed");
            return eprintln!("skipped: perf events are not allowed");
        };
        let mut buffer = RecordBuffer::map(&event, 1).unwrap();
        // Each record takes 24 bytes, which do not divide a page.
        for round in 0..1000 {
            let name = std::ffi::CString::new(format!("n{round:06}")).unwrap();
            rustix::thread::set_name(&name).unwrap();
            let mut seen = Vec::new();
            buffer.drain(|kind, _, body| seen.push((kind, body[8..].to_vec())));
            assert_eq!(seen, [(abi::PERF_RECORD_COMM, name.into_bytes_with_nul())]);
        }
    }
}
