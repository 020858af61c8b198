//! Opens the file behind a mapping, and never another that its process put in the way.

use std::io;

use rustix::fs::makedev;

use crate::binaries::Root;
use crate::binaries::access::{ForeignFile, Handle, Stat, Subject, is_timeout, read_link};
use crate::binaries::mappings::{MappedFile, Region};

/// Tries the mapping itself, which works even if the file is deleted; then its path, in the
/// process's root and in perfkit's, for a process that has exited, unmapped it or does not answer.
pub fn mapped_file(
    tid: u32,
    region: &Region,
    file: &MappedFile,
) -> io::Result<(ForeignFile, Stat)> {
    let link = format!("map_files/{:x}-{:x}", region.start, region.end);
    // The kernel's path of a mapping has no symbolic link in it, so any that is there now is foreign.
    let inside = |root: Root| root.find_without_links(&file.path, Subject::Paths(tid));
    let in_its_root = || inside(Root::of(tid)?)?.open(|found| found.inode == file.inode);
    let in_our_root = || {
        let device = makedev(file.device.0, file.device.1);
        // Stacked file systems and Btrfs have no device of their own, and a major of 0.
        inside(Root::HOST)?.open(|found| {
            found.inode == file.inode && (found.device == device || file.device.0 == 0)
        })
    };
    // On a stacked file system, the mapping and `stat` may disagree about the device and the inode.
    let same_path = || read_link(tid, &link).is_ok_and(|path| names(file, &path));
    let by_mapping = Handle::of_process(tid, &link)
        .map(|handle| handle.open(|found| found.inode == file.inode || same_path()));
    let first = match by_mapping {
        Ok(Ok(opened)) => return Ok(opened),
        // Its path leads to the same file system.
        Ok(Err(error)) if is_timeout(&error) => return Err(error),
        Ok(Err(error)) | Err(error) => error,
    };
    let telling = |first, next| if is_timeout(&first) { first } else { next };
    in_its_root()
        .or_else(|second| in_our_root().map_err(|third| telling(first, telling(second, third))))
}

fn names(file: &MappedFile, path: &[u8]) -> bool {
    matches!(path.strip_prefix(&*file.path), Some(b"" | b" (deleted)"))
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;
    use std::os::unix::fs::MetadataExt;

    use rustix::fs::Mode;

    use super::*;

    /// Opens `path` as the file of a mapping that no process has, with the inode of `real`.
    fn opens(path: &std::path::Path, real: &std::path::Path) -> bool {
        let real = real.metadata().unwrap();
        let device = (rustix::fs::major(real.dev()), rustix::fs::minor(real.dev()));
        let file = MappedFile::new(device, real.ino(), 0, path.as_os_str().as_bytes()).unwrap();
        let region = Region { start: 0, end: 4096, offset: 0, file: None };
        mapped_file(std::process::id(), &region, &file).is_ok()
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
