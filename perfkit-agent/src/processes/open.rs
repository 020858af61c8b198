//! Opens the file behind a mapping, and never another that its process put in the way.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use rustix::fs::{Mode, ResolveFlags, makedev, open, openat2};

use crate::binaries::mappings::{MappedFile, Region};
use crate::binaries::{NAME_ONLY, regular};

/// Tries the mapping itself, which works even if the file is deleted; then its path, in the
/// process's root and in perfkit's, for a process that has exited or unmapped it.
pub fn mapped_file(tid: u32, region: &Region, file: &MappedFile) -> Option<(File, Metadata)> {
    let link = format!("/proc/{tid}/map_files/{:x}-{:x}", region.start, region.end);
    // On a stacked file system, the mapping and `stat` may disagree about the device and the inode.
    let by_mapping = || {
        let same_path =
            || std::fs::read_link(&link).is_ok_and(|path| names(file, path.as_os_str()));
        regular(open(&link, NAME_ONLY, Mode::empty()).ok()?, |found| {
            found.ino() == file.inode || same_path()
        })
    };
    let in_its_root =
        || regular(inside(&format!("/proc/{tid}/root"), file)?, |found| found.ino() == file.inode);
    let in_our_root = || {
        let device = makedev(file.device.0, file.device.1);
        // Stacked file systems and Btrfs have no device of their own, and a major of 0.
        regular(inside("/", file)?, |found| {
            found.ino() == file.inode && (found.dev() == device || file.device.0 == 0)
        })
    };
    by_mapping().or_else(in_its_root).or_else(in_our_root)
}

fn names(file: &MappedFile, path: &OsStr) -> bool {
    matches!(path.as_bytes().strip_prefix(&*file.path), Some(b"" | b" (deleted)"))
}

/// The kernel's path of a mapping has no symbolic link in it, so any that is there now is foreign.
fn inside(root: &str, file: &MappedFile) -> Option<OwnedFd> {
    let root = open(root, NAME_ONLY, Mode::empty()).ok()?;
    let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
    openat2(root, &*file.path, NAME_ONLY, Mode::empty(), confined).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Opens `path` as the file of a mapping that no process has, with the inode of `real`.
    fn opens(path: &std::path::Path, real: &std::path::Path) -> bool {
        let real = real.metadata().unwrap();
        let device = (rustix::fs::major(real.dev()), rustix::fs::minor(real.dev()));
        let file = MappedFile::new(device, real.ino(), 0, path.as_os_str().as_bytes()).unwrap();
        let region = Region { start: 0, end: 4096, offset: 0, file: None };
        mapped_file(std::process::id(), &region, &file).is_some()
    }

    #[test]
    fn only_the_very_file_is_opened_and_never_through_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let [real, other, link, fifo] = ["real", "other", "link", "fifo"]
            .map(|n| folder.path().canonicalize().unwrap().join(n));
        std::fs::write(&real, "a").unwrap();
        std::fs::write(&other, "a").unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, &fifo, Mode::RWXU).unwrap();
        assert!(opens(&real, &real));
        assert!(!opens(&other, &real) && !opens(&link, &real) && !opens(&fifo, &fifo));
    }
}
