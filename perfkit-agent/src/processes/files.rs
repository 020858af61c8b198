//! The files that hold code: each is opened once, numbered, and shared by all processes.
//!
//! A file is opened as soon as it is mapped, so that it outlasts its process and its deletion. It
//! is closed when it has long been unused, since an open file pins its disk space and its mount.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use perfkit_common::frame::{FileId, Frame, FrameLocation, files_of};
use perfkit_common::maps::{FileKey, MAX_FILES};
use rustix::process::{Resource, getrlimit};

use super::open;
use super::recorded::RecordedFiles;
use crate::binaries::access::{Subject, is_stalled, is_timeout};
use crate::binaries::mappings::{
    MappedFile, Region, is_anonymous, is_jit_memory, is_shared_memory, vdso,
};
use crate::binaries::{Binary, Version};
use crate::profile::Map;
use crate::sys::bpf::KernelMap;

const SECOND: u64 = 1_000_000_000;
const KEEP_UNUSED: u64 = 30 * SECOND;
/// After this, a file that could not be opened is tried again.
const KEEP_MISSING: u64 = SECOND;
/// Each process that moves its code has a key of its own, and nothing reports its end.
const MAX_COPIES: usize = MAX_FILES / 8;
/// What the kernel is told of memory that holds no file's code.
const IN_NO_FILE: Frame = Frame::address(0);

pub type KernelFiles = KernelMap<[u8; size_of::<FileKey>()], u64>;

struct Entry {
    binary: Arc<Binary>,
    /// When it was last mapped or sampled; for a missing file, when it was looked for.
    used: u64,
    /// Under these the kernel knows it, so samples that name it may be on their way.
    keys: Vec<FileKey>,
}

pub struct Files {
    kernel: KernelFiles,
    entries: Map<FileId, Entry>,
    /// Unknown to the kernel by now, and kept for its last samples until the next sweep but one.
    retired: [Map<FileId, Arc<Binary>>; 2],
    by_mapping: Map<Rc<MappedFile>, FileId>,
    /// What stands for a file that a stalled thread has mapped. Another may yet be able to open it.
    by_stalled_thread: Map<(u32, Rc<MappedFile>), FileId>,
    by_inode: Map<(u64, u64, Version), FileId>,
    by_key: Map<FileKey, FileId>,
    /// The frame at the start of memory that may hold a copy of code, oldest first.
    copies: VecDeque<(FileKey, Frame)>,
    vdso: FileId,
    last_id: u32,
    most_open: usize,
    /// The time of the record that is being handled.
    pub now: u64,
    /// Present if they are the files of a recording.
    pub recorded: Option<RecordedFiles>,
}

impl Files {
    pub fn new(kernel: KernelFiles) -> Self {
        let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) as usize;
        let mut files = Self {
            kernel,
            entries: Map::default(),
            retired: Default::default(),
            by_mapping: Map::default(),
            by_stalled_thread: Map::default(),
            by_inode: Map::default(),
            by_key: Map::default(),
            copies: VecDeque::new(),
            vdso: FileId(0),
            last_id: 0,
            most_open: (descriptors / 4).clamp(1, MAX_FILES / 2),
            now: 0,
            recorded: None,
        };
        files.add_vdso();
        files
    }

    fn add_vdso(&mut self) {
        self.vdso = self.add(vdso()).unwrap_or(self.vdso);
    }

    /// A file that a sample names.
    pub fn binary(&mut self, id: FileId) -> Option<&Arc<Binary>> {
        let Some(entry) = self.entries.get_mut(&id) else {
            return self.retired.iter().find_map(|retired| retired.get(&id));
        };
        if !entry.binary.is_missing() {
            entry.used = entry.used.max(self.now);
        }
        Some(&entry.binary)
    }

    /// The file of a region, if it has been met.
    pub fn known(&self, region: &Region) -> Option<FileId> {
        let file = region.file.as_ref()?;
        if file.inode == 0 && self.recorded.is_none() {
            return Some(self.vdso);
        }
        self.by_mapping.get(file).copied().filter(|id| self.entries.contains_key(id))
    }

    /// The file of a region of the thread `tid`, or `None` for anonymous memory.
    pub fn of(&mut self, tid: u32, region: &Region) -> Option<FileId> {
        self.known(region).or_else(|| self.open(tid, region))
    }

    /// Whether a region is of code that is in no program or library.
    pub fn is_jit_memory(&mut self, tid: u32, region: &Region) -> bool {
        // The kernel lends every process a page of its own, as `[vsyscall]`.
        let Some(file) = &region.file else { return region.start as i64 > 0 };
        is_shared_memory(&file.path)
            && self
                .of(tid, region)
                .and_then(|id| self.binary(id))
                .is_some_and(|it| is_jit_memory(it))
    }

    /// Opens a file that is not open yet. One that is stays, for the samples before its rewriting.
    pub fn prefetch(&mut self, tid: u32, region: &Region) {
        if self.known(region).is_none_or(|id| self.entries[&id].binary.is_missing()) {
            self.open(tid, region);
        }
    }

    /// Holds on to a file that has just been mapped, and that may have been rewritten.
    pub fn hold(&mut self, tid: u32, region: &Region) {
        let binary = self.known(region).and_then(|id| self.binary(id));
        if !binary.is_some_and(|binary| binary.is_unchanged()) {
            self.open(tid, region);
        }
    }

    /// The file that the kernel calls `key`, and found where the agent knows of `region`. From now
    /// on the kernel unwinds through it by itself.
    pub fn identify(&mut self, key: FileKey, tid: u32, region: Option<&Region>) -> Option<FileId> {
        if let Some(&id) = self.by_key.get(&key) {
            return Some(id);
        }
        let id = if key.inode == FileKey::VDSO_INODE {
            self.vdso
        } else {
            let region = region?;
            let version = Version {
                size: key.size,
                seconds: key.seconds as i64,
                // The top bit is a flag of the kernel's.
                nanoseconds: (key.nanoseconds & !(1 << 31)).into(),
            };
            let fits = |files: &Self, id: &FileId| {
                let binary = &files.entries[id].binary;
                binary.version == version || is_jit_memory(binary)
            };
            let known = self.known(region).filter(|id| fits(self, id));
            // The version of a file that does not answer is unknown.
            let may_fit = |files: &Self, id: &FileId| {
                fits(files, id) || files.entries[id].binary.is_unresponsive()
            };
            match known.or_else(|| self.open(tid, region).filter(|id| may_fit(self, id))) {
                // The kernel would use it for all processes.
                Some(id) if self.known(region) != Some(id) => return Some(id),
                Some(id) => id,
                None => self.add(Binary::missing(path(region.file.as_ref()?)))?,
            }
        };
        let bytes = bytemuck::cast::<FileKey, [u8; size_of::<FileKey>()]>;
        let (entry, mut known_as) = (self.entries.get_mut(&id)?, Frame::file(id, 0));
        if is_jit_memory(&entry.binary) {
            known_as = IN_NO_FILE;
            // It is written to all the time, and has a new key each time.
            for old in entry.keys.drain(..) {
                self.kernel.remove(&bytes(old));
                self.by_key.remove(&old);
            }
        }
        // If the kernel's map is full, the agent goes on finishing these stacks.
        if self.kernel.insert(bytes(key), known_as.0).is_ok() {
            entry.keys.push(key);
            self.by_key.insert(key, id);
        }
        Some(id)
    }

    /// What [`Self::add_copy`] was told of some memory, if anything.
    pub fn copy(&self, key: &FileKey) -> Option<Option<(FileId, u64)>> {
        let (_, start) = self.copies.iter().find(|(known, _)| known == key)?;
        Some(if let FrameLocation::File { file, offset } = start.location() {
            Some((file, offset))
        } else {
            None
        })
    }

    /// Tells the kernel at which file and offset some memory starts, or that it is no copy.
    pub fn add_copy(&mut self, key: FileKey, place: Option<(FileId, u64)>) {
        if self.copies.len() == MAX_COPIES
            && let Some((oldest, _)) = self.copies.pop_front()
        {
            self.kernel.remove(&bytemuck::cast(oldest));
        }
        let place = place.filter(|&(_, offset)| offset <= Frame::MAX_OFFSET / 2);
        let start = place.map_or(IN_NO_FILE, |(file, offset)| Frame::file(file, offset));
        if self.kernel.insert(bytemuck::cast::<_, [u8; size_of::<FileKey>()]>(key), start.0).is_ok()
        {
            self.copies.push_back((key, start));
        }
    }

    fn open(&mut self, tid: u32, region: &Region) -> Option<FileId> {
        let mapped = region.file.as_ref()?;
        if let Some(binary) = self.recorded.as_mut().map(|recorded| recorded.open(mapped)) {
            return self.add(binary).inspect(|&id| _ = self.by_mapping.insert(mapped.clone(), id));
        }
        if let Some(&id) = self.by_stalled_thread.get(&(tid, mapped.clone())) {
            return Some(id);
        }
        let is_stalled = || is_stalled(Subject::Process(tid)) || is_stalled(Subject::Paths(tid));
        let id = match open::mapped_file(tid, region, mapped) {
            Ok((file, stat)) => {
                let inode = (stat.device, stat.inode, stat.version);
                let is_sound = |entry: &Entry| !entry.binary.is_unresponsive();
                let id = match self.by_inode.get(&inode) {
                    Some(id) if self.entries.get(id).is_some_and(is_sound) => *id,
                    _ => {
                        let mut binary = Binary::foreign(path(mapped), file, &stat);
                        // Keeping it open would keep its memory from being freed.
                        if is_anonymous(&mapped.path) && is_jit_memory(&binary) {
                            binary = Binary::from_bytes(path(mapped), [].into());
                        }
                        self.add(binary.mapped_by(tid))?
                    }
                };
                self.by_inode.insert(inode, id);
                id
            }
            Err(error) if is_timeout(&error) && is_stalled() => {
                let id = self.add(Binary::unresponsive(path(mapped)))?;
                self.by_stalled_thread.insert((tid, mapped.clone()), id);
                return Some(id);
            }
            Err(error) => {
                log::debug!("cannot open {}, which thread {tid} has mapped: {error}", path(mapped));
                let new = if is_timeout(&error) { Binary::unresponsive } else { Binary::missing };
                let is_alike = |id: &FileId| {
                    let old = &self.entries[id].binary;
                    old.is_missing() && old.is_unresponsive() == is_timeout(&error)
                };
                self.known(region).filter(is_alike).or_else(|| self.add(new(path(mapped))))?
            }
        };
        self.by_mapping.insert(mapped.clone(), id);
        Some(id)
    }

    fn add(&mut self, binary: Binary) -> Option<FileId> {
        if self.entries.len() >= self.most_open {
            let mut times: Vec<_> = self.entries.values().map(|entry| entry.used).collect();
            let oldest_kept = *times.select_nth_unstable(self.most_open / 8).1;
            self.retire(|entry| entry.used <= oldest_kept);
        }
        self.last_id = Some(self.last_id + 1).filter(|&id| id <= FileId::MAX)?;
        let entry = Entry { binary: Arc::new(binary), used: self.now, keys: Vec::new() };
        self.entries.insert(FileId(self.last_id), entry);
        Some(FileId(self.last_id))
    }

    fn retire(&mut self, is_due: impl Fn(&Entry) -> bool) {
        for (id, entry) in self.entries.extract_if(|&id, entry| id != self.vdso && is_due(entry)) {
            for &key in &entry.keys {
                self.by_key.remove(&key);
                self.kernel.remove(&bytemuck::cast(key));
            }
            let copies = self.copies.len();
            self.copies.retain(|&(key, start)| {
                let is_its = files_of([start]).eq([id]);
                if is_its {
                    self.kernel.remove(&bytemuck::cast(key));
                }
                !is_its
            });
            if !entry.keys.is_empty() || self.copies.len() < copies {
                self.retired[0].insert(id, entry.binary);
            }
        }
        self.by_mapping.retain(|_, id| self.entries.contains_key(id));
        self.by_stalled_thread.retain(|_, id| self.entries.contains_key(id));
        self.by_inode.retain(|_, id| self.entries.contains_key(id));
    }

    /// Closes what is no longer used. All samples must have been read since the last call.
    pub fn sweep(&mut self) {
        if self.entries[&self.vdso].binary.has_recovered() {
            self.add_vdso();
        }
        let now = self.now;
        self.retire(|entry| {
            let keep = if entry.binary.is_missing() { KEEP_MISSING } else { KEEP_UNUSED };
            now.saturating_sub(entry.used) > keep || entry.binary.has_recovered()
        });
        self.retired[1] = std::mem::take(&mut self.retired[0]);
    }
}

fn path(file: &MappedFile) -> String {
    String::from_utf8_lossy(&file.path).into_owned()
}
