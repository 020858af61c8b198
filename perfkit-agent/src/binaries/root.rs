//! Opening files in a tree that an untrusted process controls.

use std::fs::{File, Metadata};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::ResolveFlags;

use super::access::{Handle, Subject, reopen};

/// The root folder of a process. It stays usable after the process has exited.
pub struct Root(Option<Handle>);

impl Root {
    /// perfkit's own.
    pub const HOST: Self = Self(None);

    pub fn of(tid: u32) -> io::Result<Self> {
        Handle::of_process(tid, "root").map(Some).map(Self)
    }

    /// Symbolic links lead where they would for the process, so never outside.
    pub fn find(&self, path: &Path, subject: Subject) -> io::Result<Handle> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        Handle::find(self.0.as_ref(), path.as_os_str().as_bytes(), confined, subject)
    }

    pub fn find_without_links(&self, path: &[u8], subject: Subject) -> io::Result<Handle> {
        let confined = ResolveFlags::IN_ROOT | ResolveFlags::NO_SYMLINKS;
        Handle::find(self.0.as_ref(), path, confined, subject)
    }
}

/// Opens what a [`NAME_ONLY`](super::NAME_ONLY) handle names, if it is a regular file and
/// acceptable. There is no deadline, so this is only for the files of a finished recording.
pub fn regular(handle: OwnedFd, accept: impl Fn(&Metadata) -> bool) -> Option<(File, Metadata)> {
    let handle = File::from(handle);
    let metadata = handle.metadata().ok().filter(|found| found.is_file() && accept(found))?;
    Some((reopen(&handle).ok()?.into(), metadata))
}
