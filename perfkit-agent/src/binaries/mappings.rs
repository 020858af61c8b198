//! The executable mappings of one process.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Binary;
use super::access::ForeignFile;

/// Enough for the kernel's default limit of 65,530 mappings.
const MAX_MAPS_BYTES: u64 = 32 << 20;
/// A process with more mappings of code than this keeps those with the highest addresses.
const MAX_REGIONS: usize = 1 << 13;
pub const VDSO: &str = "[vdso]";
/// As perf spells it.
pub const KERNEL: &str = "[kernel.kallsyms]";

/// A file as a mapping names it.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct MappedFile {
    /// Major and minor.
    pub device: (u32, u32),
    pub inode: u64,
    /// 0 where it is not known.
    pub generation: u64,
    pub path: Box<[u8]>,
    /// Empty unless a recording gives it in place of the inode.
    pub build_id: Box<[u8]>,
}

impl MappedFile {
    /// `None` for anonymous memory.
    pub fn new(device: (u32, u32), inode: u64, generation: u64, path: &[u8]) -> Option<Rc<Self>> {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        (inode != 0 || path == VDSO.as_bytes()).then(|| {
            Rc::new(Self { device, inode, generation, path: path.into(), build_id: [].into() })
        })
    }
}

/// Whether a mapping's path is one that the kernel makes up for memory.
pub fn is_shared_memory(path: &[u8]) -> bool {
    path.starts_with(b"/memfd:") || is_anonymous(path)
}

/// Whether it is that of shared anonymous memory, anonymous huge pages or a System V segment. Unlike
/// a memfd, none is used to load a program.
pub fn is_anonymous(path: &[u8]) -> bool {
    matches!(path, b"/dev/zero" | b"/anon_hugepage")
        || path.starts_with(b"[anon_shmem:")
        || path.strip_prefix(b"/SYSV").is_some_and(|key| key.len() == 8)
}

#[derive(Clone, Debug, PartialEq)]
pub struct Region {
    pub start: u64,
    pub end: u64,
    /// In the file.
    pub offset: u64,
    pub file: Option<Rc<MappedFile>>,
}

impl Region {
    pub fn offset_of(&self, address: u64) -> u64 {
        self.offset.wrapping_add(address.wrapping_sub(self.start))
    }

    /// Whether it is memory to which a program may have moved some of its code.
    fn may_be_copy(&self) -> bool {
        self.file.as_ref().is_none_or(|file| {
            is_shared_memory(&file.path)
                || memchr::memmem::find(&file.path, b"/libhugetlbfs.").is_some()
        })
    }
}

#[derive(Clone, Default)]
pub struct Mappings {
    /// They do not overlap, and are kept by their ends.
    regions: BTreeMap<u64, Region>,
    /// By the start of some memory that may hold a copy of a file's code, a mapping of that file:
    /// the one that it replaced, or the next.
    originals: BTreeMap<u64, Region>,
    /// Those with the same version have the same regions.
    pub version: u64,
}

impl Mappings {
    /// What a thread has mapped now. The main thread's list is empty once that thread has exited.
    pub fn read(tid: u32) -> Option<Self> {
        Self::parse(ForeignFile::of_process(tid, "maps").ok()?.cursor(0))
    }

    fn parse(file: impl Read) -> Option<Self> {
        let mut mappings = Self::default();
        let mut since_last_file = Vec::new();
        for line in BufReader::with_capacity(1 << 16, file.take(MAX_MAPS_BYTES)).split(b'\n') {
            let Some((region, is_code)) = parse_line(&line.ok()?) else { continue };
            if region.may_be_copy() {
                since_last_file.extend(is_code.then_some(region.start));
            } else {
                // What comes just before a later part of a file is inside that file.
                for start in since_last_file.drain(..).filter(|_| region.offset != 0) {
                    mappings.note_original(start, region.clone());
                }
            }
            if is_code {
                mappings.insert(region);
            }
        }
        (!mappings.regions.is_empty()).then_some(mappings)
    }

    pub fn find(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.regions.range(address.checked_add(1)?..).next()?;
        (region.start <= address).then_some(region)
    }

    /// Where the last one ends.
    pub fn end(&self) -> Option<u64> {
        self.regions.last_key_value().map(|(_, region)| region.end)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Region> {
        self.regions.values()
    }

    /// A mapping of the file whose code the region at `start` may be a copy of.
    pub fn original(&self, start: u64) -> Option<&Region> {
        self.originals.get(&start)
    }

    pub fn forget_original(&mut self, start: u64) {
        self.originals.remove(&start);
    }

    fn note_original(&mut self, start: u64, original: Region) {
        self.originals.insert(start, original);
        if self.originals.len() > MAX_REGIONS {
            self.originals.pop_first();
        }
    }

    /// The kernel does not report unmapping, so a region lasts until another covers it.
    pub fn insert(&mut self, new: Region) {
        static VERSIONS: AtomicU64 = AtomicU64::new(1);
        self.version = VERSIONS.fetch_add(1, Ordering::Relaxed);
        while let Some((&end, old)) = self.regions.range(new.start.saturating_add(1)..).next()
            && old.start < new.end
            && let Some(old) = self.regions.remove(&end)
        {
            if new.may_be_copy() && !old.may_be_copy() {
                self.note_original(new.start, old.clone());
            }
            if old.start < new.start {
                self.regions.insert(new.start, Region { end: new.start, ..old.clone() });
            }
            if end > new.end {
                self.regions
                    .insert(end, Region { start: new.end, offset: old.offset_of(new.end), ..old });
            }
        }
        self.regions.insert(new.end, new);
        while self.regions.len() > MAX_REGIONS {
            self.regions.pop_first();
        }
    }
}

/// Whether it is shared memory into which a JIT compiler writes, as .NET's does, and no program.
pub fn is_jit_memory(binary: &Binary) -> bool {
    let path = binary.path.as_bytes();
    is_shared_memory(path)
        && (!binary.is_missing() || is_anonymous(path))
        && binary.elf().code().next().is_none()
}

/// All 64-bit processes have the same vDSO, so perfkit reads its own.
pub fn vdso() -> Binary {
    let read = || {
        let mappings = Mappings::parse(File::open("/proc/self/maps").ok()?)?;
        let is_vdso = |region: &&Region| region.file.as_ref().is_some_and(|file| file.inode == 0);
        let region = mappings.iter().find(is_vdso)?;
        crate::sys::process::read_own_memory(region.start..region.end).ok()
    };
    Binary::from_bytes(VDSO.into(), read().unwrap_or_default().into())
}

/// `start-end perms offset major:minor inode path`, and whether it is executable.
fn parse_line(line: &[u8]) -> Option<(Region, bool)> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    let is_code = next()?.contains('x');
    let (offset, (major, minor), inode) = (hex(next()?)?, next()?.split_once(':')?, next()?);
    let device = (hex(major)? as u32, hex(minor)? as u32);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    let file = MappedFile::new(device, inode.parse().ok()?, 0, path);
    Some((Region { start: hex(start)?, end: hex(end)?, offset, file }, is_code))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vdso_is_an_elf_file_for_this_machine() {
        assert!(vdso().elf().is_for(Default::default()));
    }

    #[test]
    fn a_mapping_inside_another_splits_it() {
        let mut mappings = Mappings::default();
        mappings.insert(Region { start: 100, end: 400, offset: 1000, file: None });
        mappings.insert(Region { start: 200, end: 300, offset: 0, file: None });
        let offsets = [99, 100, 199, 200, 299, 300, 399, 400]
            .map(|address| mappings.find(address).map_or(-1, |r| r.offset_of(address) as i64));
        assert_eq!(offsets, [-1, 1000, 1099, 0, 99, 1200, 1299, -1]);
        mappings.insert(Region { start: 0, end: 500, offset: 0, file: None });
        assert_eq!(mappings.iter().count(), 1);
    }

    #[test]
    fn a_path_keeps_its_spaces_and_loses_the_mark_of_deletion() {
        let (region, _) =
            parse_line(b"1000-2000 r-xp 00003000 fe:01 77    /a b/\xff (deleted)").unwrap();
        assert_eq!((region.start, region.end, region.offset), (0x1000, 0x2000, 0x3000));
        assert_eq!(region.file, MappedFile::new((254, 1), 77, 0, b"/a b/\xff"));
        assert_eq!(parse_line(b"1000-2000 rwxp 00000000 00:00 0 ").unwrap().0.file, None);
        assert!(!parse_line(b"1000-2000 r--p 00000000 fe:01 77 /a").unwrap().1);
    }
}
