//! The name that Java has for a thread.

use perfkit_common::runtimes::Memory;
use perfkit_common::runtimes::hotspot::References;

use super::Structs;
use super::objects::Objects;
use crate::runtimes::LiveMemory;

const MAX_THREADS: u32 = 1 << 13;
const MAX_NAME_BYTES: u64 = 256;

/// The JVM's list of its threads.
enum List {
    /// The address of the pointer to the newest.
    Linked { first: u64, next: u32 },
    /// The address of the pointer to an array, oldest first. Its threads have handles to their objects.
    Array { list: u64, len: u32, threads: u32 },
}

pub struct Threads {
    list: List,
    system_thread: u32,
    id: u32,
    object: u32,
    references: References,
    name: u32,
    string_value: u32,
    /// Java 8 has none, and only UTF-16.
    string_coder: Option<u32>,
    array_length: u32,
    array_bytes: u32,
}

impl Threads {
    pub fn new(structs: &Structs, objects: &Objects, memory: &mut LiveMemory) -> Option<Self> {
        let list = match structs.address("Threads::_thread_list") {
            Some(first) => List::Linked { first, next: structs.get("JavaThread::_next")? },
            None => List::Array {
                list: structs.address("ThreadsSMRSupport::_java_thread_list")?,
                len: structs.get("ThreadsList::_length")?,
                threads: structs.get("ThreadsList::_threads")?,
            },
        };
        let string = objects.fields_of("String", memory)?;
        Some(Self {
            list,
            system_thread: structs
                .get("JavaThread::_osthread")
                .or(structs.get("Thread::_osthread"))?,
            id: structs.get("OSThread::_thread_id")?,
            object: structs.get("JavaThread::_threadObj")?,
            references: objects.references,
            name: *objects.fields_of("Thread", memory)?.get("name")?,
            string_value: *string.get("value")?,
            string_coder: string.get("coder").copied(),
            array_length: objects.array_length,
            array_bytes: objects.array_bytes,
        })
    }

    /// The collector may move what this reads, so the caller must compare it with the kernel's name.
    pub fn name(&self, tid: u32, memory: &mut LiveMemory) -> Option<String> {
        let thread = self.object_of(tid, memory)?;
        let string = self.references.follow(thread, self.name, memory);
        let array = self.references.follow(string, self.string_value, memory);
        let len = memory.field(array, self.array_length) & 0xffff_ffff;
        let (len, is_wide) = match self.string_coder {
            Some(coder) => (len, memory.field(string, coder) as u8 != 0),
            None => (len * 2, true),
        };
        let bytes = memory
            .bytes(array.wrapping_add(self.array_bytes.into()), len.min(MAX_NAME_BYTES) as usize)?;
        Some(match is_wide {
            true => String::from_utf16_lossy(&Vec::from_iter(
                bytes.as_chunks().0.iter().map(|&it| u16::from_le_bytes(it)),
            )),
            false => bytes.into_iter().map(char::from).collect(),
        })
    }

    /// It starts with the newest, since the others have most often been read before.
    fn object_of(&self, tid: u32, memory: &mut LiveMemory) -> Option<u64> {
        let is_it = |thread, memory: &mut LiveMemory| {
            let system = memory.field(thread, self.system_thread);
            memory.field(system, self.id) as u32 == tid
        };
        let reference = match self.list {
            List::Linked { first, next } => {
                let mut thread = memory.peek(first);
                for _ in 0..MAX_THREADS {
                    if thread == 0 || is_it(thread, memory) {
                        break;
                    }
                    thread = memory.field(thread, next);
                }
                is_it(thread, memory).then(|| memory.field(thread, self.object))?
            }
            List::Array { list, len, threads } => {
                let list = memory.peek(list);
                let (len, threads) = (memory.field(list, len) as u32, memory.field(list, threads));
                let thread = (0..len.min(MAX_THREADS)).rev().find_map(|index| {
                    Some(memory.field(threads, index * 8)).filter(|&thread| is_it(thread, memory))
                })?;
                let handle = memory.field(thread, self.object);
                memory.peek(handle)
            }
        };
        Some(self.references.address(reference))
    }
}
