//! The executable mappings of one process.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::rc::Rc;

use super::Binary;

/// Enough for the kernel's default limit of 65,530 mappings.
const MAX_MAPS_BYTES: u64 = 32 << 20;
/// A process with more mappings of code than this keeps those with the highest addresses.
const MAX_REGIONS: usize = 1 << 13;
pub const VDSO: &str = "[vdso]";

/// A file as a mapping names it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct MappedFile {
    /// Major and minor.
    pub device: (u32, u32),
    pub inode: u64,
    /// 0 where it is not known.
    generation: u64,
    pub path: Box<[u8]>,
}

impl MappedFile {
    /// `None` for anonymous memory.
    pub fn new(device: (u32, u32), inode: u64, generation: u64, path: &[u8]) -> Option<Rc<Self>> {
        let path = path.strip_suffix(b" (deleted)").unwrap_or(path);
        (inode != 0 || path == VDSO.as_bytes())
            .then(|| Rc::new(Self { device, inode, generation, path: path.into() }))
    }
}

/// Whether a mapping's path is one that the kernel makes up for memory.
pub fn is_shared_memory(path: &[u8]) -> bool {
    path.starts_with(b"/memfd:")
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
}

/// Regions that do not overlap, by their ends.
#[derive(Clone, Default)]
pub struct Mappings(BTreeMap<u64, Region>);

impl Mappings {
    /// What a thread has mapped now. The main thread's list is empty once that thread has exited.
    pub fn read(tid: u32) -> Option<Self> {
        let file = File::open(format!("/proc/{tid}/maps")).ok()?;
        let mut mappings = Self::default();
        for line in BufReader::new(file.take(MAX_MAPS_BYTES)).split(b'\n') {
            if let Some(region) = parse_line(&line.ok()?) {
                mappings.insert(region);
            }
        }
        (!mappings.0.is_empty()).then_some(mappings)
    }

    pub fn find(&self, address: u64) -> Option<&Region> {
        let (_, region) = self.0.range(address.checked_add(1)?..).next()?;
        (region.start <= address).then_some(region)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Region> {
        self.0.values()
    }

    /// The kernel does not report unmapping, so a region lasts until another covers it.
    pub fn insert(&mut self, new: Region) {
        while let Some((&end, old)) = self.0.range(new.start.saturating_add(1)..).next()
            && old.start < new.end
            && let Some(old) = self.0.remove(&end)
        {
            if old.start < new.start {
                self.0.insert(new.start, Region { end: new.start, ..old.clone() });
            }
            if end > new.end {
                self.0
                    .insert(end, Region { start: new.end, offset: old.offset_of(new.end), ..old });
            }
        }
        self.0.insert(new.end, new);
        while self.0.len() > MAX_REGIONS {
            self.0.pop_first();
        }
    }
}

/// All 64-bit processes have the same vDSO, so perfkit reads its own.
pub fn vdso() -> Binary {
    let read = || {
        let mappings = Mappings::read(std::process::id())?;
        let is_vdso = |region: &&Region| region.file.as_ref().is_some_and(|file| file.inode == 0);
        let region = mappings.iter().find(is_vdso)?;
        crate::sys::process::read_own_memory(region.start..region.end).ok()
    };
    Binary::from_bytes(VDSO.into(), read().unwrap_or_default().into())
}

/// `start-end perms offset major:minor inode path`, if it is executable.
fn parse_line(line: &[u8]) -> Option<Region> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut next = || str::from_utf8(fields.next()?).ok();
    let hex = |text| u64::from_str_radix(text, 16).ok();
    let (start, end) = next()?.split_once('-')?;
    if !next()?.contains('x') {
        return None;
    }
    let (offset, (major, minor), inode) = (hex(next()?)?, next()?.split_once(':')?, next()?);
    let device = (hex(major)? as u32, hex(minor)? as u32);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    let file = MappedFile::new(device, inode.parse().ok()?, 0, path);
    Some(Region { start: hex(start)?, end: hex(end)?, offset, file })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_vdso_is_an_elf_file_with_unwind_information() {
        assert!(vdso().elf().eh_frame_hdr.is_some());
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
        let region =
            parse_line(b"1000-2000 r-xp 00003000 fe:01 77    /a b/\xff (deleted)").unwrap();
        assert_eq!((region.start, region.end, region.offset), (0x1000, 0x2000, 0x3000));
        assert_eq!(region.file, MappedFile::new((254, 1), 77, 0, b"/a b/\xff"));
        assert_eq!(parse_line(b"1000-2000 rwxp 00000000 00:00 0 ").unwrap().file, None);
        assert_eq!(parse_line(b"1000-2000 r--p 00000000 fe:01 77 /a"), None);
    }
}
