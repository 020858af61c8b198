//! The process that makes the calls that may never return. A thread that is stuck holds up no other.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::fs::{
    AtFlags, Mode, OFlags, ResolveFlags, StatxFlags, fstatfs, makedev, open, openat2, statx,
};
use rustix::io::Errno;

use super::protocol::{Control, MAX_BYTES, MAX_PAGES, PAGE, Reply, Request, Stat, decode};
use crate::profile::Map;
use crate::sys::child::is_started_as;
use crate::sys::packet::{receive, send};
use crate::sys::process;

/// The server's `argv[0]`, which is how it knows what it is.
pub const NAME: &str = "perfkit-files";
const STACK: usize = 128 << 10;
/// For a handle that names a file without opening it.
pub const NAME_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);

/// The `f_type` of file systems that wait for no server. An overlay's layers may be FUSE or NFS.
const LOCAL: [u32; 10] = [
    0xef53,      // ext2, ext3 and ext4
    0x5846_5342, // XFS
    0x9123_683e, // Btrfs
    0xf2f5_2010, // F2FS
    0x2fc1_2fc1, // ZFS
    0xca45_1a4e, // bcachefs
    0x7371_7368, // SquashFS
    0x0102_1994, // tmpfs
    0x8584_58f6, // ramfs
    0x9584_58f6, // hugetlbfs
];

/// If this process was started as the server, serves until its parent is done, and returns true.
pub fn serve_if_server() -> bool {
    if !is_started_as(NAME) {
        return false;
    }
    // Otherwise any user could have files read with the capabilities of perfkit's binary.
    if rustix::thread::no_new_privs() == Ok(true) {
        // This process may outlive perfkit, and must not keep a pipe or a mount of the user's.
        process::close_inherited();
        let _ = (std::env::set_current_dir("/"), rustix::thread::set_name(c"perfkit"));
        // After a signal to the whole cgroup, perfkit still has frames to name.
        let _ = process::catch_interrupts();
        let _ = serve(io::stdin());
    }
    true
}

/// Ends with the error of a closed socket.
pub fn serve(control: impl AsFd) -> io::Result<()> {
    process::raise_priority();
    let (kept, mut packet) = (Arc::new(Kept::default()), [0; 64]);
    loop {
        let (len, socket) = receive(&control, [&mut packet, &mut []])?;
        let thread = std::thread::Builder::new().stack_size(STACK);
        match (decode(&packet[..len])?, socket) {
            (Control::Connect, Some(socket)) => {
                let kept = kept.clone();
                let _ = thread.spawn(move || answer_all(&socket, &kept));
            }
            (Control::Connect, None) => {}
            (Control::Close(id), _) => {
                // Closing waits for a FUSE server too.
                let file = kept.lock().remove(&id).flatten();
                let _ = file.map(|file| thread.spawn(|| drop(file)));
            }
        }
    }
}

/// A file is never closed under the lock. An id has no file while that is being looked for.
#[derive(Default)]
struct Kept(Mutex<Map<u64, Option<Arc<File>>>>);

impl Kept {
    fn lock(&self) -> MutexGuard<'_, Map<u64, Option<Arc<File>>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An unknown id is from a server that has died. As after a timeout, the client starts anew.
    fn get(&self, id: u64) -> io::Result<Arc<File>> {
        Ok(self.lock().get(&id).cloned().flatten().ok_or(Errno::TIMEDOUT)?)
    }

    /// The client may have given up meanwhile, and closed the id.
    fn replace(&self, id: u64, file: OwnedFd) {
        let mut file = Some(Arc::new(file.into()));
        if let Some(place) = self.lock().get_mut(&id) {
            std::mem::swap(place, &mut file);
        }
    }

    fn forget(&self, id: u64) {
        let _closed_without_the_lock = self.lock().remove(&id);
    }
}

#[derive(Default)]
struct Answer {
    stat: Stat,
    bytes: Vec<u8>,
    file: Option<OwnedFd>,
}

fn answer_all(socket: &OwnedFd, kept: &Kept) -> io::Result<()> {
    process::raise_priority();
    send(socket, [&rustix::thread::gettid().as_raw_pid().to_ne_bytes(), &[]], None)?;
    let mut packet = vec![0; MAX_BYTES];
    loop {
        let (len, lent) = receive(socket, [&mut packet, &mut []])?;
        let (errno, Answer { stat, bytes, file }) =
            match answer(decode(&packet[..len])?, lent, kept) {
                Ok(answer) => (0, answer),
                Err(error) => (error.raw_os_error().unwrap_or(libc::EINVAL), Answer::default()),
            };
        let reply = Reply { errno: errno.into(), stat };
        send(socket, [bytemuck::bytes_of(&reply), &bytes], file.as_ref().map(AsFd::as_fd))?;
    }
}

fn answer(request: Request, lent: Option<OwnedFd>, kept: &Kept) -> io::Result<Answer> {
    let mut answer = Answer::default();
    match request {
        Request::Find { id, folder, path, resolve } => {
            kept.lock().insert(id, None);
            let found = find(folder, &path, ResolveFlags::from_bits_retain(resolve), kept);
            let (handle, device) = found.inspect_err(|_| kept.forget(id))?;
            kept.replace(id, handle);
            answer.stat.device = device;
        }
        Request::Stat { id } => answer.stat = (&kept.get(id)?.metadata()?).into(),
        Request::Open { id } => {
            let file = reopen(&*kept.get(id)?)?;
            if fstatfs(&file).is_ok_and(|it| LOCAL.contains(&(it.f_type as u32))) {
                kept.forget(id);
                answer.file = Some(file);
            } else {
                kept.replace(id, file);
            }
        }
        Request::OpenProc { path } => answer.file = Some(File::open(path)?.into()),
        Request::ReadProc { path } => {
            answer.bytes.reserve(MAX_BYTES);
            File::open(path)?.take(MAX_BYTES as u64).read_to_end(&mut answer.bytes)?;
        }
        Request::ReadLink { path } => {
            answer.bytes = std::fs::read_link(path)?.into_os_string().into_vec();
        }
        Request::Read { id, offset, len, then_stat } => {
            let file = match id {
                Some(id) => kept.get(id)?,
                None => Arc::new(lent.ok_or(Errno::MFILE)?.into()),
            };
            answer.bytes = vec![0; len.min(MAX_BYTES)];
            let len = fill(&file, &mut answer.bytes, offset)?;
            answer.bytes.truncate(len);
            if then_stat {
                answer.stat = (&file.metadata()?).into();
            }
        }
        Request::ReadPages { offsets } => {
            let file = File::from(lent.ok_or(Errno::MFILE)?);
            answer.bytes = vec![0; offsets.len().min(MAX_PAGES) * (PAGE + 1)];
            for (room, offset) in answer.bytes.chunks_mut(PAGE + 1).zip(offsets) {
                room[PAGE] = file.read_exact_at(&mut room[..PAGE], offset).is_ok().into();
            }
        }
    }
    Ok(answer)
}

fn find(
    folder: Option<u64>,
    path: &[u8],
    resolve: ResolveFlags,
    kept: &Kept,
) -> io::Result<(OwnedFd, u64)> {
    let handle = match folder {
        None if resolve.is_empty() => open(path, NAME_ONLY, Mode::empty())?,
        None => {
            openat2(open("/", NAME_ONLY, Mode::empty())?, path, NAME_ONLY, Mode::empty(), resolve)?
        }
        Some(folder) => openat2(kept.get(folder)?, path, NAME_ONLY, Mode::empty(), resolve)?,
    };
    // This asks no server, so the process is not blamed for the file system.
    let cached = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
    let found = statx(&handle, "", cached, StatxFlags::empty())?;
    Ok((handle, makedev(found.stx_dev_major, found.stx_dev_minor)))
}

/// Opens for reading what an `O_PATH` descriptor names.
pub fn reopen(handle: &File) -> io::Result<OwnedFd> {
    // Without NONBLOCK, a lease on the file would hold this up.
    let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
    Ok(open(format!("/proc/self/fd/{}", handle.as_raw_fd()), flags, Mode::empty())?)
}

/// Reads until the buffer is full, the file ends, or it cannot be read any further.
pub fn fill(file: &File, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
    let mut done = 0;
    while done < buffer.len() {
        match file.read_at(&mut buffer[done..], offset.saturating_add(done as u64)) {
            Ok(len @ 1..) => done += len,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if done == 0 => return Err(error),
            _ => break,
        }
    }
    Ok(done)
}
