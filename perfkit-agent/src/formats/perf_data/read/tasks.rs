//! Follows the recorded threads, and what their processes and the kernel have mapped.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use bytes::Buf;
use perf_event_open_sys::bindings as abi;

use super::super::record::KERNEL;
use super::attr::{name, take};
use super::stream::Record;
use crate::binaries::mappings::{MappedFile, Mappings, Region, VDSO, is_shared_memory};
use crate::profile::{Map, Table};
use crate::runtimes::jit;

/// Samples go on for a moment after an exit, so this many threads are kept past theirs.
const KEPT_AFTER_EXIT: usize = 4096;

/// A file of code, as the recording tells it from others.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Image {
    pub path: String,
    /// Empty unless the mapping's own record has it.
    pub build_id: Vec<u8>,
    /// Its number and generation.
    pub inode: Option<(u64, u64)>,
    /// For code that the kernel generated, the one function in it.
    pub function: Option<String>,
}

#[derive(Clone, Default)]
pub struct Space {
    pub mappings: Rc<Mappings>,
    /// Spaces with the same version have the same mappings.
    pub version: u64,
    /// The process that last mapped memory for compiled code here, and so has published its names.
    pub publisher: Option<u32>,
    pub jitdump: Option<Rc<str>>,
}

#[derive(Default)]
struct Thread {
    pid: u32,
    name: Option<Rc<str>>,
    exited: bool,
}

#[derive(Default)]
pub struct Tasks {
    pub images: Table<usize, Image>,
    pub kernel: Space,
    /// The addresses of the kernel's `_text` and of the end of its mapping.
    pub kernel_text: Option<(u64, u64)>,
    pub cgroups: Map<u64, String>,
    /// Each with the number of its known threads.
    processes: Map<u32, (Space, usize)>,
    threads: Map<u32, Thread>,
    exits: VecDeque<u32>,
    versions: u64,
}

/// The index of the image that an address is in, and its mapping.
pub fn locate(space: &Space, address: u64) -> Option<(usize, &Region)> {
    let region = space.mappings.find(address)?;
    Some((region.file.as_ref()?.inode as usize - 1, region))
}

impl Tasks {
    pub fn space(&self, pid: u32) -> Option<&Space> {
        self.processes.get(&pid).map(|(space, _)| space)
    }

    /// A thread's name, or what perf calls one that has none.
    pub fn name(&self, tid: u32) -> Rc<str> {
        match self.threads.get(&tid).and_then(|thread| thread.name.clone()) {
            Some(name) => name,
            None if tid == 0 => "swapper".into(),
            None => format!(":{}", tid as i32).into(),
        }
    }

    pub fn follow(&mut self, record: Record) -> Result<()> {
        let (misc, mut body) = (u32::from(record.misc), record.body);
        match record.kind {
            abi::PERF_RECORD_MMAP | abi::PERF_RECORD_MMAP2 => self.map(record)?,
            abi::PERF_RECORD_COMM => {
                let (pid, tid) = (body.try_get_u32_le()?, body.try_get_u32_le()?);
                self.begin(pid, tid, Some(name(body).into()));
                if misc & abi::PERF_RECORD_MISC_COMM_EXEC != 0 {
                    self.processes.entry(pid).or_default().0 = Space::default();
                }
            }
            abi::PERF_RECORD_FORK | abi::PERF_RECORD_EXIT => {
                let (pid, parent) = (body.try_get_u32_le()?, body.try_get_u32_le()?);
                let (tid, parent_thread) = (body.try_get_u32_le()?, body.try_get_u32_le()?);
                if record.kind == abi::PERF_RECORD_EXIT {
                    self.exit(tid);
                    return Ok(());
                }
                let name = self.threads.get(&parent_thread).and_then(|thread| thread.name.clone());
                self.begin(pid, tid, name);
                // perf marks the forks that it makes up for processes that were running already.
                if pid != parent && misc & abi::PERF_RECORD_MISC_FORK_EXEC == 0 {
                    let space = self.space(parent).cloned().unwrap_or_default();
                    self.processes.entry(pid).or_default().0 = space;
                }
            }
            abi::PERF_RECORD_KSYMBOL => {
                let (start, len) = (body.try_get_u64_le()?, body.try_get_u32_le()?);
                let (kind, gone) = (body.try_get_u16_le()?, body.try_get_u16_le()? & 1 != 0);
                let is_bpf = u32::from(kind) == abi::PERF_RECORD_KSYMBOL_TYPE_BPF;
                let path = if is_bpf { "[bpf]" } else { KERNEL }.into();
                let image = Image { path, function: Some(name(body)), ..Image::default() };
                self.insert(None, start, len.into(), 0, (!gone).then_some(image));
            }
            abi::PERF_RECORD_CGROUP => _ = self.cgroups.insert(body.try_get_u64_le()?, name(body)),
            _ => {}
        }
        Ok(())
    }

    fn begin(&mut self, pid: u32, tid: u32, name: Option<Rc<str>>) {
        self.processes.entry(pid).or_default().1 += 1;
        if let Some(old) = self.threads.insert(tid, Thread { pid, name, exited: false }) {
            self.leave(old.pid);
        }
    }

    fn exit(&mut self, tid: u32) {
        self.threads.entry(tid).and_modify(|thread| thread.exited = true);
        self.exits.push_back(tid);
        if self.exits.len() > KEPT_AFTER_EXIT
            && let Some(oldest) = self.exits.pop_front()
            && self.threads.get(&oldest).is_some_and(|thread| thread.exited)
            && let Some(thread) = self.threads.remove(&oldest)
        {
            self.leave(thread.pid);
        }
    }

    fn leave(&mut self, pid: u32) {
        match self.processes.get_mut(&pid) {
            Some((_, threads @ 2..)) => *threads -= 1,
            _ => _ = self.processes.remove(&pid),
        }
    }

    fn map(&mut self, record: Record) -> Result<()> {
        let (misc, body) = (u32::from(record.misc), &mut { record.body });
        let pid = body.try_get_u64_le()? as u32;
        let (start, len) = (body.try_get_u64_le()?, body.try_get_u64_le()?);
        let offset = body.try_get_u64_le()?;
        let mut image = Image::default();
        if record.kind == abi::PERF_RECORD_MMAP2 {
            let mut identity = take(body, 32)?;
            if misc & abi::PERF_RECORD_MISC_MMAP_BUILD_ID != 0 {
                image.build_id = identity[4..][..identity[0].min(20).into()].to_vec();
            } else {
                identity.advance(8);
                image.inode = Some((identity.get_u64_le(), identity.get_u64_le()));
            }
        }
        image.path = name(body);
        // A 32-bit process has other code there.
        if image.path == VDSO && start <= u32::MAX.into() {
            image.path = "[vdso32]".into();
        }
        match misc & abi::PERF_RECORD_MISC_CPUMODE_MASK {
            _ if misc & abi::PERF_RECORD_MISC_MMAP_DATA != 0 => {}
            // Its offset is the address of the symbol that ends its name.
            abi::PERF_RECORD_MISC_KERNEL if image.path.starts_with(KERNEL) => {
                self.kernel_text = Some((offset, start.saturating_add(len)));
                self.insert(None, start, len, 0, Some(Image { path: KERNEL.into(), ..image }));
            }
            abi::PERF_RECORD_MISC_KERNEL => self.insert(None, start, len, 0, Some(image)),
            abi::PERF_RECORD_MISC_GUEST_KERNEL | abi::PERF_RECORD_MISC_GUEST_USER => {}
            _ => {
                let anonymous =
                    ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon", "[heap", "[stack"];
                let is_file = !anonymous.iter().any(|name| image.path.starts_with(name));
                let (space, path) = (&mut self.processes.entry(pid).or_default().0, &image.path);
                if !is_file || is_shared_memory(path.as_bytes()) {
                    space.publisher = Some(pid);
                } else if jit::is_dump(path.as_bytes()) {
                    space.jitdump = Some(path.as_str().into());
                }
                self.insert(Some(pid), start, len, offset, is_file.then_some(image));
            }
        }
        Ok(())
    }

    fn insert(
        &mut self,
        pid: Option<u32>,
        start: u64,
        len: u64,
        offset: u64,
        image: Option<Image>,
    ) {
        let end = start.saturating_add(len);
        if start == end {
            return;
        }
        // A recorded file has no inode here, so the field numbers the images, from 1.
        let number = image.map(|image| self.images.intern(image) as u64 + 1);
        let file = number.and_then(|number| MappedFile::new((0, 0), number, 0, b""));
        let space = match pid {
            Some(pid) => &mut self.processes.entry(pid).or_default().0,
            None => &mut self.kernel,
        };
        Rc::make_mut(&mut space.mappings).insert(Region { start, end, offset, file });
        self.versions += 1;
        space.version = self.versions;
    }
}
