//! Files and folders that perfkit creates as root, for the user who ran `sudo`.
//!
//! An owner changes only through the descriptor of something that was just created, never by a path.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use rustix::fs::{Dir, Gid, Mode, OFlags, Uid, fchown, fstat, mkdirat, openat};
use rustix::io::Errno;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SudoUser {
    pub uid: u32,
    gid: Option<u32>,
}

impl SudoUser {
    /// `None` unless perfkit is root, and another user ran `sudo`.
    pub fn get() -> Option<Self> {
        let id = |name| std::env::var(name).ok()?.parse().ok().filter(|&id| id != u32::MAX);
        let uid = id("SUDO_UID").filter(|&uid| uid != 0 && rustix::process::geteuid().is_root())?;
        Some(Self { uid, gid: id("SUDO_GID") })
    }

    /// `created` must be something that perfkit has just created.
    pub fn give(self, created: impl AsFd) {
        // FAT has no owners, and NFS may not trust root. The file is still worth writing.
        if let Err(error) =
            fchown(created, Some(Uid::from_raw(self.uid)), self.gid.map(Gid::from_raw))
        {
            log::debug!("cannot give a file to user {}: {error}", self.uid);
        }
    }

    /// The user who ran `sudo`, if `folder` is theirs.
    pub fn owning(folder: impl AsFd) -> Option<Self> {
        Self::get().filter(|user| fstat(folder).is_ok_and(|it| it.st_uid == user.uid))
    }
}

/// When a new folder goes to the user who ran `sudo`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Give {
    Always,
    /// Only inside a folder of theirs, so that root's own state stays root's.
    InTheirFolder,
}

/// Creates a folder with `mode`, less the umask, and any missing parents. One that exists is unchanged.
pub fn create_folder(path: &Path, mode: u32, give: Give) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
        return fs::create_dir_all(path);
    };
    let parent = if parent == "" { Path::new(".") } else { parent };
    create_folder(parent, 0o755, Give::InTheirFolder)?;
    let parent = open_folder(parent)?;
    match mkdirat(&parent, name, Mode::from(mode)) {
        Err(Errno::EXIST) if path.is_dir() => return Ok(()),
        Err(Errno::EXIST) => return Err(ErrorKind::NotADirectory.into()),
        created => created?,
    }
    let user = if give == Give::Always { SudoUser::get() } else { SudoUser::owning(&parent) };
    if let Some(user) = user {
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let created = openat(&parent, name, flags, Mode::empty())?;
        // Another folder may have been renamed to it. A new one has only `.` and `..`.
        if Dir::read_from(&created)?.take(3).count() <= 2 {
            user.give(created);
        }
    }
    Ok(())
}

/// Creates a file that only its owner may read: the user who ran `sudo`, if the folder is theirs.
/// It fails if the name is taken, even by a link.
pub fn create_private_file(folder: &Path, name: &str) -> io::Result<File> {
    let folder = open_folder(folder)?;
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
    let created = openat(&folder, name, flags, Mode::from(0o600))?;
    SudoUser::owning(&folder).inspect(|user| user.give(&created));
    Ok(created.into())
}

fn open_folder(path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?)
}
