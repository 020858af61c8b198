//! Starts workers, asks them questions, and checks what comes back.

use std::cell::RefCell;
use std::io::{self, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::sync::Once;
use std::time::Duration;

use rustix::process::{getpriority_process, setpriority_process};
use serde::de::DeserializeOwned;

use super::deadline::{TICK, TimedSocket};
use super::protocol::{FileInfo, Job, Question, Reply, Request, decode, receive, send};
use super::server;
use crate::binaries::id::{Id, WeakId};
use crate::binaries::raw_file::{MAX_READ, RawFile};
use crate::binaries::read_set::{BLOCK, ReadSet};
use crate::profile::Map;
use crate::sys::child::Child;
use crate::time_budget::TimeBudget;

const START_LIMIT: Duration = Duration::from_secs(10);
/// For what stacks wait for, and for names.
const TABLE_LIMIT: Duration = Duration::from_secs(2);
const NAME_LIMIT: Duration = Duration::from_secs(5);
/// After a first 20 s, requests that fail may take a quarter of a thread's time. Others still get
/// the least limit.
const FAILURES: (Duration, u32) = (Duration::from_secs(20), 4);
const LEAST_LIMIT: Duration = Duration::from_millis(250);
/// Of the reads that perfkit makes for a worker in one request.
const MAX_READS: usize = 1 << 18;

thread_local! {
    /// By job.
    static IDLE: RefCell<[Option<Worker>; 2]> = const { RefCell::new([None, None]) };
    static PATIENCE: TimeBudget = TimeBudget::new(FAILURES.0, FAILURES.1);
}

pub enum Failure {
    /// It has changed, or does not answer.
    File,
    /// It died, was late or gave an unsound answer, even when it was new.
    Worker(io::Error),
}

/// Asks about `files`, which must be the same whenever `id` is.
pub fn ask<T: DeserializeOwned>(
    id: &Id,
    files: &[&RawFile],
    question: &Question,
    is_sound: impl Fn(&T) -> bool,
) -> Result<(T, ReadSet), Failure> {
    if files.iter().any(|file| file.is_given_up()) {
        return Err(Failure::File);
    }
    let (job, limit) = match question {
        Question::Lines { .. } | Question::IsInlined(_) => (Job::Dwarf, NAME_LIMIT),
        Question::Name { .. } => (Job::Binaries, NAME_LIMIT),
        _ => (Job::Binaries, TABLE_LIMIT),
    };
    let info =
        |it: &&RawFile| FileInfo { size: it.version.size, is_lent: it.descriptor().is_some() };
    let ask = |mut worker: Worker| {
        let request = Request {
            id: id.number(),
            dropped: worker.note(id),
            files: files.iter().map(info).collect(),
            question: question.clone(),
        };
        let limit = PATIENCE.with(TimeBudget::left).clamp(LEAST_LIMIT, limit);
        let mut socket = worker.socket(limit);
        let answer = exchange(&mut socket, &request, files).and_then(|answer| match answer {
            Some((value, _)) if !is_sound(&value) => Err(ErrorKind::InvalidData.into()),
            _ => Ok(answer),
        });
        let waited = socket.waited;
        match &answer {
            Ok(_) => IDLE.with_borrow_mut(|idle| idle[job as usize] = Some(worker)),
            Err(_) => PATIENCE.with(|patience| patience.charge(waited)),
        }
        answer.map_err(|error| explain(job, &error))
    };
    // What an earlier request has left in a worker may be what fails this one.
    let answer = match IDLE.with_borrow_mut(|idle| idle[job as usize].take()).map(ask) {
        Some(Ok(answer)) => answer,
        _ => Worker::start(job).and_then(ask).map_err(Failure::Worker)?,
    };
    answer.filter(|_| files.iter().all(|file| file.is_unchanged())).ok_or(Failure::File)
}

/// Ends the calling thread's workers.
pub fn stop() {
    IDLE.take();
}

fn exchange<'a, T: DeserializeOwned>(
    socket: &mut TimedSocket<'a>,
    request: &Request,
    files: &[&'a RawFile],
) -> io::Result<Option<(T, ReadSet)>> {
    socket.lent = files.iter().filter_map(|file| file.descriptor()).collect();
    send(&mut *socket, request, &[])?;
    let mut socket = BufReader::new(socket);
    let exists = |&(file, block): &(usize, u64)| {
        files.get(file).is_some_and(|file| block <= file.version.size / BLOCK)
    };
    for _ in 0..MAX_READS {
        match decode(&receive(&mut socket)?)? {
            (Reply::Answer(reads), rest) if reads.blocks.keys().all(exists) => {
                return Ok(Some((decode(rest)?.0, reads)));
            }
            (Reply::Unreadable, _) => return Ok(None),
            (Reply::Read { file, offset, len: len @ ..=MAX_READ }, _) => {
                let bytes = socket.get_mut().meanwhile(|| files.get(file)?.read(offset, len))?;
                send(socket.get_mut(), &(), &bytes.unwrap_or_default())?;
            }
            _ => break,
        }
    }
    Err(ErrorKind::InvalidData.into())
}

fn explain(job: Job, error: &io::Error) -> io::Error {
    let name = job.name();
    io::Error::other(match error.kind() {
        ErrorKind::TimedOut => format!("{name} took too long over it"),
        ErrorKind::InvalidData => format!("{name} gave an unsound answer"),
        _ => format!("{name} ended, as it does when it needs too much memory"),
    })
}

struct Worker {
    socket: UnixStream,
    process: Option<Child>,
    /// What it may have kept something for.
    asked: Map<u64, WeakId>,
}

impl Worker {
    fn start(job: Job) -> io::Result<Self> {
        Self::spawn(job).map_err(|error| {
            let remedy = "check perfkit's limits on processes, open files and system calls";
            io::Error::other(format!("cannot start {}: {error}; {remedy}", job.name()))
        })
    }

    fn spawn(job: Job) -> io::Result<Self> {
        static WARNED: Once = Once::new();
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        // The fuzzer has to see the parsers run.
        let process = if cfg!(feature = "fuzz") {
            std::thread::Builder::new().spawn(|| server::serve(theirs, None))?;
            None
        } else {
            Some(Child::start(job.name(), theirs.into())?)
        };
        // It works for this thread, so it is as urgent.
        if let (Some(process), Ok(nice)) = (&process, getpriority_process(None)) {
            let _ = setpriority_process(Some(process.pid()), nice);
        }
        let worker = Self { socket, process, asked: Map::default() };
        if let (Reply::Ready { unconfined: Some(cause) }, _) =
            decode(&receive(worker.socket(START_LIMIT))?)?
        {
            WARNED.call_once(|| {
                log::warn!(
                    "binaries are parsed without seccomp: {cause}; allow perfkit that system call"
                );
            });
        }
        Ok(worker)
    }

    /// Returns the ids that have been dropped. Only a new one is worth the search.
    fn note(&mut self, id: &Id) -> Vec<u64> {
        if self.asked.insert(id.number(), id.downgrade()).is_some() {
            return Vec::new();
        }
        self.asked.extract_if(|_, id| id.is_dropped()).map(|(number, _)| number).collect()
    }

    fn socket(&self, limit: Duration) -> TimedSocket<'_> {
        TimedSocket::new(&self.socket, self.process.as_ref().map(Child::pid), limit)
    }
}
