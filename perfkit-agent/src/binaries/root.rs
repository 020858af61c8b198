//! Opening files in a tree that an untrusted process controls.

use std::fs::{File, Metadata};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

use super::Binary;

/// A handle that names a file without opening it: opening a device or a FIFO has effects.
pub const NAME_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The root folder of a process. It stays usable after the process has exited.
pub struct Root(OwnedFd);

impl Root {
    pub fn at(path: &str) -> Option<Self> {
        open(path, NAME_ONLY, Mode::empty()).ok().map(Self)
    }

    /// Symbolic links lead where they would for the process, so never outside.
    pub fn handle(&self, path: &Path) -> Option<OwnedFd> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        openat2(&self.0, path, NAME_ONLY, Mode::empty(), confined).ok()
    }

    /// A regular file.
    pub fn open(&self, path: &Path) -> Option<Binary> {
        let (file, metadata) = regular(self.handle(path)?, |found| found.len() > 0)?;
        Some(Binary::open(path.display().to_string(), file, &metadata))
    }
}

/// Opens what a [`NAME_ONLY`] handle names, if it is a regular file and acceptable.
pub fn regular(handle: OwnedFd, accept: impl Fn(&Metadata) -> bool) -> Option<(File, Metadata)> {
    let handle = File::from(handle);
    let metadata = handle.metadata().ok().filter(|found| found.is_file() && accept(found))?;
    // Without NONBLOCK, a lease on the file would hold this up.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    let file = open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty()).ok()?;
    Some((file.into(), metadata))
}
