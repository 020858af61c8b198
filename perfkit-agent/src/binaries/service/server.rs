//! The worker: gives up its privileges, and then answers one request at a time.

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::io::{self, IoSliceMut, Read};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

use lru::LruCache;
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};

use super::protocol::{Job, MAX_FILES, Question, Reply, Request, decode, receive, send};
use crate::binaries::parse::cfi::{self, Compiler};
use crate::binaries::parse::dwarf::{self, Lines};
use crate::binaries::parse::names::Names;
use crate::binaries::parse::{Blocks, ElfFile, calls, go, markers, probe_points, variables};
use crate::binaries::raw_file::MAX_READ;
use crate::binaries::read_set::ReadSet;
use crate::binaries::table::Table;
use crate::sys::child::is_started_as;
use crate::sys::{process, sandbox};

/// Each job, and all the memory that its worker may have.
const JOBS: [(Job, u64); 2] = [(Job::Binaries, 384 << 20), (Job::Dwarf, 96 << 20)];
/// For what is kept from one request to the next.
const BUDGET: usize = 64 << 20;
/// What a file's headers are taken to cost.
const OVERHEAD: usize = 16 << 10;

/// If this process was started as a worker, answers until its parent is done, and returns true.
pub fn serve_if_worker() -> bool {
    let work = |&(_, memory): &(Job, u64)| {
        process::close_inherited();
        let socket = io::stdin().as_fd().try_clone_to_owned()?;
        sandbox::drop_privileges(memory, rustix::thread::CapabilitySet::empty())?;
        serve(socket.into(), sandbox::filter_system_calls(&[]).err().map(|it| it.to_string()))
    };
    // It ends with the error of a closed socket. The parent notices any other by itself.
    JOBS.iter().find(|(job, _)| is_started_as(job.name())).map(work).is_some()
}

pub fn serve(socket: UnixStream, unconfined: Option<String>) -> io::Result<()> {
    send(&socket, &Reply::Ready { unconfined }, &[])?;
    let parent = Rc::new(Parent { socket, lent: RefCell::default(), has_failed: Cell::new(false) });
    let (mut kept, mut bytes) = (LruCache::<u64, (Parsed, usize)>::unbounded(), 0);
    loop {
        let request = parent.next_request()?;
        for id in &request.dropped {
            bytes -= kept.pop(id).map_or(0, |(_, size)| size);
        }
        let earlier = kept.pop(&request.id).inspect(|(_, size)| bytes -= size);
        let mut parsed = earlier.map_or_else(|| Parsed::new(&request, &parent), |it| it.0);
        let answer = parsed.answer(&request.question).map_err(io::Error::other)?;
        parent.lent.take();
        if parent.has_failed.take() {
            send(&parent.socket, &Reply::Unreadable, &[])?;
            continue;
        }
        send(&parent.socket, &Reply::Answer(parsed.take_reads()), &answer)?;
        if let Some(size) = parsed.bytes() {
            while bytes + size > BUDGET
                && let Some((_, (_, freed))) = kept.pop_lru()
            {
                bytes -= freed;
            }
            bytes += size;
            kept.put(request.id, (parsed, size));
        }
    }
}

struct Parent {
    socket: UnixStream,
    /// By their places in the request.
    lent: RefCell<Vec<Option<File>>>,
    /// Whether a read for this request has failed.
    has_failed: Cell<bool>,
}

impl Parent {
    fn next_request(&self) -> io::Result<Request> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
        let (mut start, mut extra) = ([0; 256], RecvAncillaryBuffer::new(&mut space));
        let len = rustix::io::retry_on_intr(|| {
            recvmsg(
                &self.socket,
                &mut [IoSliceMut::new(&mut start)],
                &mut extra,
                RecvFlags::empty(),
            )
        })?
        .bytes;
        let (request, _): (Request, _) = decode(&receive(start[..len].chain(&self.socket))?)?;
        let mut files = extra.drain().flat_map(|message| match message {
            RecvAncillaryMessage::ScmRights(files) => Vec::from_iter(files.map(File::from)),
            _ => Vec::new(),
        });
        self.lent
            .replace(request.files.iter().map(|it| it.is_lent.then(|| files.next())?).collect());
        Ok(request)
    }

    fn read(&self, file: usize, offset: u64, buffer: &mut [u8]) -> bool {
        let ask = |(offset, piece): (u64, &mut [u8])| {
            send(&self.socket, &Reply::Read { file, offset, len: piece.len() as u64 }, &[])?;
            receive(&self.socket)?.as_slice().read_exact(piece)
        };
        let outcome = match &self.lent.borrow()[file] {
            _ if self.has_failed.get() => return false,
            Some(lent) => lent.read_exact_at(buffer, offset),
            None => {
                let offsets = (offset..).step_by(MAX_READ as usize);
                offsets.zip(buffer.chunks_mut(MAX_READ as usize)).try_for_each(ask)
            }
        };
        self.has_failed.set(outcome.is_err());
        outcome.is_ok()
    }
}

/// The files of a request, and what has been made of them.
struct Parsed {
    files: Vec<ElfFile>,
    /// What the headers and the compiler were made from. Each answer stands by itself, and rests on it.
    base: ReadSet,
    compiler: Option<Compiler>,
    /// These answers are stored together, so each tells only what was read for it.
    names: Option<Names>,
    lines: Option<Lines>,
}

impl Parsed {
    fn new(request: &Request, parent: &Rc<Parent>) -> Self {
        let files = request.files.iter().enumerate().map(|(place, file)| {
            let parent = parent.clone();
            let fetch = move |offset, buffer: &mut [u8]| parent.read(place, offset, buffer);
            ElfFile::new(Blocks::new(place, file.size, Box::new(fetch)))
        });
        Self {
            files: files.collect(),
            base: ReadSet::default(),
            compiler: None,
            names: None,
            lines: None,
        }
    }

    fn answer(&mut self, question: &Question) -> postcard::Result<Vec<u8>> {
        let (files, binary) = (&self.files, &self.files[0]);
        match *question {
            Question::Headers => postcard::to_stdvec(binary.elf()),
            Question::Symbols { ref names, hidden } => {
                postcard::to_stdvec(&variables::find(binary, names, hidden))
            }
            Question::ColdPart(function) => postcard::to_stdvec(&cfi::cold_part(binary, function)),
            Question::Calls(function) => postcard::to_stdvec(&calls::of(binary, function)),
            Question::Import(ref name) => postcard::to_stdvec(&variables::import(binary, name)),
            Question::Functions(ref prefixes) => {
                postcard::to_stdvec(&variables::functions(binary, prefixes))
            }
            Question::AllFunctions(page) => postcard::to_stdvec(&variables::page(binary, page)),
            Question::Markers => postcard::to_stdvec(&markers::all(binary)),
            Question::IsInlined(ref name) => {
                postcard::to_stdvec(&dwarf::is_inlined(binary, name).unwrap_or(false))
            }
            Question::ProbePoints(ref all) => {
                let all =
                    all.iter().map(|&(start, intact)| probe_points::of(binary, start, intact));
                postcard::to_stdvec(&Vec::from_iter(all))
            }
            Question::GoHeap => postcard::to_stdvec(&go::heap::variables(binary)),
            Question::Table { chunk, unwinding } => {
                let compiler = self.compiler.get_or_insert_with(|| Compiler::load(binary));
                self.base.merge(&binary.blocks.take_reads());
                postcard::to_stdvec(&Table::from(compiler.compile(binary, chunk, unwinding)))
            }
            Question::Name { address, deep } => {
                let names = self.names.get_or_insert_with(|| Names::load(files));
                postcard::to_stdvec(&Some(names.find(files, address, deep)))
            }
            Question::Lines { address, deep } => {
                self.lines = self.lines.take().or_else(|| Lines::load(files));
                postcard::to_stdvec(&self.lines.as_ref().map(|lines| lines.find(address, deep)))
            }
        }
    }

    fn take_reads(&self) -> ReadSet {
        let mut reads = self.base.clone();
        self.files.iter().for_each(|file| reads.merge(&file.blocks.take_reads()));
        reads
    }

    /// The memory that it holds, if it is worth keeping.
    fn bytes(&self) -> Option<usize> {
        let held = self.compiler.as_ref().map(Compiler::bytes);
        let held =
            held.or(self.names.as_ref().map(Names::bytes)).or(self.lines.as_ref().map(|_| 0));
        Some(held? + self.base.bytes() + OVERHEAD)
    }
}

#[cfg(test)]
#[test]
#[ignore = "the entry point of the worker that other tests start"]
fn serve_as_the_worker() {
    serve_if_worker();
}
