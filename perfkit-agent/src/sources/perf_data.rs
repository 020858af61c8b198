//! The source that is a recording of perf's. Its side-band records are the kernel's, and also those
//! that perf makes up for what was there before it started.

use std::rc::Rc;

use anyhow::{Context, Result};
use perf_event_open_sys::bindings as abi;
use perfkit_common::unwind::UnwindState;

use super::side_band::{self, take};
use crate::arch::Architecture;
use crate::binaries::mappings::{KERNEL, MappedFile, Region, VDSO};
use crate::processes::{Record, text, until_nul};

/// Ends a chain, before the cookie of the record that has its callers. Where it is left, they are missing.
pub const CONTEXT_USER_DEFERRED: u64 = -640_i64 as u64;
const ANONYMOUS: [&str; 7] =
    ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap", "[stack"];

pub enum Recorded {
    Process(Record),
    /// The kernel's own code or a module's. The offset of the first is the address of `_text`.
    KernelMap(Region),
    /// Code that the kernel has generated, or without a file has freed, and the one function in it.
    KernelCode(Region, String),
}

/// The stack of a sample, as it was recorded.
pub struct RecordedStack<'a> {
    pub pid: Option<u32>,
    /// One of `PERF_CONTEXT_*`: what the CPU was running.
    pub context: u64,
    pub ip: Option<u64>,
    /// The words of `PERF_SAMPLE_CALLCHAIN`.
    pub chain: &'a [u8],
    /// The link register, which has the caller that a leaf's frame pointer leads past.
    pub link: Option<(Architecture, u64)>,
    pub copy: UserCopy<'a>,
}

pub enum UserCopy<'a> {
    Absent,
    /// It is from an unknown architecture, or from a 32-bit process with this instruction pointer.
    Foreign(Option<u64>),
    /// The registers, and the stack from its pointer on.
    Known(Architecture, Box<UnwindState>, &'a [u8]),
}

/// `None` for a record that changes no stack.
pub fn parse(kind: u32, misc: u32, body: &[u8]) -> Result<Option<Recorded>> {
    let recorded = match kind {
        abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => map(kind, misc, body),
        abi::PERF_RECORD_KSYMBOL => kernel_code(body).map(Some),
        abi::PERF_RECORD_FORK
        | abi::PERF_RECORD_EXIT
        | abi::PERF_RECORD_COMM
        | abi::PERF_RECORD_CGROUP => {
            side_band::parse(kind, misc, body).map(|mut record| {
                // A process that was running already has mappings of its own, not its parent's.
                if let Record::Fork { pid, parent, .. } = &mut record
                    && misc & abi::PERF_RECORD_MISC_FORK_EXEC != 0
                {
                    *parent = *pid;
                }
                Some(Recorded::Process(record))
            })
        }
        _ => Some(None),
    };
    let is_empty = |recorded: &Recorded| match recorded {
        Recorded::Process(Record::Map { region, .. })
        | Recorded::KernelMap(region)
        | Recorded::KernelCode(region, _) => region.start == region.end,
        Recorded::Process(_) => false,
    };
    Ok(recorded.context("a field goes beyond its record")?.filter(|it| !is_empty(it)))
}

fn kernel_code(mut body: &[u8]) -> Option<Recorded> {
    let body = &mut body;
    let (start, len, [kind, flags]): (u64, u32, [u16; 2]) = (take(body)?, take(body)?, take(body)?);
    let path = if u32::from(kind) == abi::PERF_RECORD_KSYMBOL_TYPE_BPF { "[bpf]" } else { KERNEL };
    let is_there = u32::from(flags) & abi::PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER == 0;
    let file = is_there
        .then(|| Rc::new(MappedFile { path: path.as_bytes().into(), ..MappedFile::default() }));
    let region = Region { start, end: start.saturating_add(len.into()), offset: 0, file };
    Some(Recorded::KernelCode(region, text(body).into()))
}

fn map(kind: u32, misc: u32, mut body: &[u8]) -> Option<Option<Recorded>> {
    let body = &mut body;
    let ([pid, tid], [start, len, offset]): (_, [u64; 3]) = (take(body)?, take(body)?);
    let mut file = MappedFile::default();
    if kind == abi::PERF_RECORD_MMAP2 && misc & abi::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
        let identity: [u8; 32] = take(body)?;
        file.build_id = identity[4..][..identity[0].min(20).into()].into();
    } else if kind == abi::PERF_RECORD_MMAP2 {
        [_, file.inode, file.generation, _] = take(body)?;
    }
    let mode = misc & abi::PERF_RECORD_MISC_CPUMODE_MASK;
    let in_kernel = mode == abi::PERF_RECORD_MISC_KERNEL;
    file.path = match until_nul(body) {
        // A 32-bit process has other code there.
        path if path == VDSO.as_bytes() && start <= u32::MAX.into() => b"[vdso32]",
        // It ends with the name of the symbol whose address is the offset.
        path if in_kernel && path.starts_with(KERNEL.as_bytes()) => KERNEL.as_bytes(),
        path => path,
    }
    .into();
    let is_file = in_kernel || !ANONYMOUS.iter().any(|name| file.path.starts_with(name.as_bytes()));
    let file = is_file.then(|| Rc::new(file));
    let region = Region { start, end: start.saturating_add(len), offset, file };
    Some(match mode {
        _ if misc & abi::PERF_RECORD_MISC_MMAP_DATA != 0 => None,
        abi::PERF_RECORD_MISC_KERNEL => Some(Recorded::KernelMap(region)),
        abi::PERF_RECORD_MISC_GUEST_KERNEL | abi::PERF_RECORD_MISC_GUEST_USER => None,
        _ => Some(Recorded::Process(Record::Map { pid, tid, region })),
    })
}
