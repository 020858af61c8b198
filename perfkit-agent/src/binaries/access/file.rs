//! Finding, opening and reading the files that a profiled process controls.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::fs::{FileType, ResolveFlags};

use super::client::{self, ask};
use super::protocol::{MAX_BYTES, MAX_PAGES, PAGE, Request, Stat, Version};
use super::stalls::{Subject, is_stalled};
use super::{is_timeout, server};

const MAX_PATH: usize = 4096;

/// A descriptor that the server keeps. Until it is opened, it only names a file or a folder:
/// opening a device or a FIFO has effects.
pub struct Handle {
    id: u64,
    device: u64,
}

impl Handle {
    /// Follows a link in `/proc/TID`.
    pub fn of_process(tid: u32, link: &str) -> io::Result<Self> {
        let path = format!("/proc/{tid}/{link}");
        Self::find(None, path.as_bytes(), ResolveFlags::empty(), Subject::Process(tid))
    }

    /// Without a folder, the path is in perfkit's own root.
    pub fn find(
        folder: Option<&Self>,
        path: &[u8],
        resolve: ResolveFlags,
        subject: Subject,
    ) -> io::Result<Self> {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        if path.len() > MAX_PATH {
            return Err(ErrorKind::InvalidFilename.into());
        }
        if folder.is_some_and(|folder| is_stalled(folder.subject())) {
            return Err(ErrorKind::TimedOut.into());
        }
        let (id, folder) = (NEXT_ID.fetch_add(1, Ordering::Relaxed), folder.map(|it| it.id));
        let request = Request::Find { id, folder, path: path.into(), resolve: resolve.bits() };
        let found = ask(subject, &request, None, &mut []).inspect_err(|error| {
            if is_timeout(error) {
                client::close(id);
            }
        });
        Ok(Self { id, device: found?.stat.device })
    }

    /// Opens it, if it is a regular file and acceptable.
    pub fn open(self, accept: impl FnOnce(&Stat) -> bool) -> io::Result<(ForeignFile, Stat)> {
        let stat = self.stat()?;
        if !FileType::from_raw_mode(stat.mode).is_file() || !accept(&stat) {
            return Err(ErrorKind::NotFound.into());
        }
        let Some(file) = ask(self.subject(), &Request::Open { id: self.id }, None, &mut [])?.file
        else {
            return Ok((ForeignFile(Kind::Remote(self)), stat));
        };
        // The server has let go of it.
        std::mem::forget(self);
        Ok((File::from(file).into(), stat))
    }

    fn stat(&self) -> io::Result<Stat> {
        Ok(ask(self.subject(), &Request::Stat { id: self.id }, None, &mut [])?.stat)
    }

    fn subject(&self) -> Subject {
        Subject::Device(self.device)
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        client::close(self.id);
    }
}

/// Where a link in `/proc/TID` leads.
pub fn read_link(tid: u32, link: &str) -> io::Result<Vec<u8>> {
    let (path, mut target) = (format!("/proc/{tid}/{link}"), vec![0; MAX_PATH]);
    let len = ask(Subject::Process(tid), &Request::ReadLink { path }, None, &mut target)?.len;
    target.truncate(len);
    Ok(target)
}

/// Up to `limit` bytes of `/proc/TID/NAME`. Most such files take only one request.
pub fn read_of_process(tid: u32, name: &str, limit: u64) -> io::Result<Vec<u8>> {
    let (path, mut bytes) = (format!("/proc/{tid}/{name}"), vec![0; MAX_BYTES]);
    let len = ask(Subject::Process(tid), &Request::ReadProc { path }, None, &mut bytes)?.len;
    bytes.truncate(len.min(limit as usize));
    if bytes.len() == MAX_BYTES {
        let file = ForeignFile::of_process(tid, name)?;
        file.cursor(len as u64).take(limit - len as u64).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// A file that is open for reading.
pub struct ForeignFile(Kind);

enum Kind {
    Local(File),
    /// Of a thread in `/proc`. It is lent to the server for each read.
    Proc(File, u32),
    Remote(Handle),
}

/// For a file that is known to answer, or that the user has named.
impl From<File> for ForeignFile {
    fn from(file: File) -> Self {
        Self(Kind::Local(file))
    }
}

impl ForeignFile {
    /// Opens `/proc/TID/NAME`, which waits while the process is in the middle of an exec.
    pub fn of_process(tid: u32, name: &str) -> io::Result<Self> {
        let path = format!("/proc/{tid}/{name}");
        let request = Request::OpenProc { path: path.clone() };
        let file = match ask(Subject::Process(tid), &request, None, &mut []) {
            // Yama may allow only an ancestor. The server got the lock, so this will too.
            Err(error) if error.kind() == ErrorKind::PermissionDenied => File::open(path)?,
            answer => answer?.file.ok_or(rustix::io::Errno::MFILE)?.into(),
        };
        Ok(Self(Kind::Proc(file, tid)))
    }

    /// Whether a call on it would fail at once, since an earlier one is still unanswered.
    pub fn is_stalled(&self) -> bool {
        match &self.0 {
            Kind::Local(_) => false,
            Kind::Proc(_, tid) => is_stalled(Subject::Process(*tid)),
            Kind::Remote(handle) => is_stalled(handle.subject()),
        }
    }

    /// Its descriptor, if it is on a local file system.
    pub fn local(&self) -> Option<BorrowedFd<'_>> {
        if let Kind::Local(file) = &self.0 { Some(file.as_fd()) } else { None }
    }

    pub fn stat(&self) -> io::Result<Stat> {
        match &self.0 {
            Kind::Local(file) | Kind::Proc(file, _) => Ok((&file.metadata()?).into()),
            Kind::Remote(handle) => handle.stat(),
        }
    }

    /// Reads less only where the file ends, or cannot be read any further.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        Ok(self.read(buffer, offset, false)?.0)
    }

    pub fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let is_whole = self.read_at(buffer, offset)? == buffer.len();
        is_whole.then_some(()).ok_or(ErrorKind::UnexpectedEof.into())
    }

    /// Reads many pages in few requests. It leaves out those that cannot be read.
    pub fn read_pages(&self, offsets: &[u64], mut each: impl FnMut(u64, &[u8])) -> io::Result<()> {
        let (Kind::Proc(file, tid), [_, _, ..]) = (&self.0, offsets) else {
            let mut page = [0; PAGE];
            for &offset in offsets {
                match self.read_exact_at(&mut page, offset) {
                    Err(error) if is_timeout(&error) => return Err(error),
                    outcome => outcome.iter().for_each(|()| each(offset, &page)),
                }
            }
            return Ok(());
        };
        for offsets in offsets.chunks(MAX_PAGES) {
            let request = Request::ReadPages { offsets: offsets.into() };
            let mut bytes = vec![0; offsets.len() * (PAGE + 1)];
            ask(Subject::Process(*tid), &request, Some(file.as_fd()), &mut bytes)?;
            let pages = offsets.iter().zip(bytes.chunks(PAGE + 1));
            pages.filter(|(_, it)| it[PAGE] != 0).for_each(|(&at, it)| each(at, &it[..PAGE]));
        }
        Ok(())
    }

    /// Whether the buffer was filled, and the file then still had that version.
    pub fn read_version(&self, buffer: &mut [u8], offset: u64, of: Version) -> io::Result<bool> {
        let (len, stat) = self.read(buffer, offset, true)?;
        Ok(len == buffer.len() && stat.map_or_else(|| self.stat(), Ok)?.version == of)
    }

    /// `then_stat` saves a request, where the server does the reading.
    fn read(
        &self,
        buffer: &mut [u8],
        offset: u64,
        then_stat: bool,
    ) -> io::Result<(usize, Option<Stat>)> {
        let (subject, id, lent) = match &self.0 {
            Kind::Local(file) => return Ok((server::fill(file, buffer, offset)?, None)),
            Kind::Proc(file, tid) => (Subject::Process(*tid), None, Some(file.as_fd())),
            Kind::Remote(handle) => (handle.subject(), Some(handle.id), None),
        };
        let (mut done, mut stat) = (0, None);
        for piece in buffer.chunks_mut(MAX_BYTES) {
            let (offset, len) = (offset.saturating_add(done as u64), piece.len());
            let answer = ask(subject, &Request::Read { id, offset, len, then_stat }, lent, piece)?;
            (done, stat) = (done + answer.len, then_stat.then_some(answer.stat));
            if answer.len < len {
                break;
            }
        }
        Ok((done, stat))
    }

    pub fn cursor(&self, position: u64) -> Cursor<'_> {
        Cursor { file: self, position, has_ended: false }
    }
}

/// Reads a file in order.
pub struct Cursor<'a> {
    pub file: &'a ForeignFile,
    position: u64,
    has_ended: bool,
}

impl Read for Cursor<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = if self.has_ended { 0 } else { self.file.read_at(buffer, self.position)? };
        (self.position, self.has_ended) = (self.position + len as u64, len < buffer.len());
        Ok(len)
    }
}

impl Seek for Cursor<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
            SeekFrom::End(step) => self.file.stat()?.version.size.checked_add_signed(step),
        };
        *self = self.file.cursor(position.ok_or(ErrorKind::InvalidInput)?);
        Ok(self.position)
    }
}
