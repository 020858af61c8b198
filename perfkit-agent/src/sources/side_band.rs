//! Asks for the kernel's side-band records, and parses them.

use bytemuck::{Pod, pod_read_unaligned};
use perf_event_open_sys::bindings as abi;

use crate::binaries::mappings::{MappedFile, Region};
use crate::processes::{KernelSymbol, Record, text, until_nul};
use crate::sys::perf_event::Attr;

/// Has an event report forks, execs, exits, names and mappings of code.
pub fn follow_tasks(attr: &mut Attr) {
    let flags =
        [Attr::set_mmap, Attr::set_mmap2, Attr::set_comm, Attr::set_comm_exec, Attr::set_task];
    flags.iter().for_each(|set| set(attr, 1));
}

/// The layouts are in `include/uapi/linux/perf_event.h`.
pub fn parse(kind: u32, misc: u32, mut body: &[u8]) -> Option<Record> {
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
        abi::PERF_RECORD_COMM => {
            let [pid, tid] = take(body)?;
            let name = std::array::from_fn(|i| body.get(i).copied().unwrap_or(0));
            let is_exec = misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0;
            if is_exec { Record::Exec { pid, name } } else { Record::Rename { pid, tid, name } }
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
        abi::PERF_RECORD_THROTTLE | abi::PERF_RECORD_UNTHROTTLE => {
            let [_time, id] = take(body)?;
            Record::Throttle { id, on: kind == abi::PERF_RECORD_THROTTLE }
        }
        abi::PERF_RECORD_LOST => Record::Gap(take::<[u64; 2]>(body)?[1]),
        _ => return None,
    })
}

pub fn take<T: Pod>(bytes: &mut &[u8]) -> Option<T> {
    bytes.split_off(..size_of::<T>()).map(pod_read_unaligned)
}
