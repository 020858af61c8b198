//! The maps that several files use, and whose keys and values are in `perfkit-common`.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::btf_maps::{Array, ArrayOfMaps, HashMap, PerCpuArray};
use aya_ebpf::macros::btf_map;
use perfkit_common::frame::Frame;
use perfkit_common::maps::{
    Chunk, Count, CpuCounters, FileKey, KNOWN_CHAINS, MAX_CGROUPS, MAX_CHUNKS, MAX_COUNTS,
    MAX_FILES, MAX_RUNTIME_PROCESSES, REPORTED_SLOTS, SampleKey, TABLE_WORDS,
};
use perfkit_common::runtimes::{Layouts, Workspace};

/// The agent reads and writes these maps in place. A map system call would make its CPU skip samples.
pub const SHARED: usize = BPF_F_MMAPABLE as usize;
/// These take memory only for the entries that they hold.
const GROWING: usize = BPF_F_NO_PREALLOC as usize;

/// The hashes of chains that the agent has, each in the slot that its low bits name.
#[btf_map]
pub static KNOWN: Array<u64, KNOWN_CHAINS, SHARED> = Array::new();

/// Likewise for the hashes of notifications.
#[btf_map]
pub static REPORTED: Array<u64, REPORTED_SLOTS, SHARED> = Array::new();

/// The runtimes of a process, by its pid. The agent writes them, and a fork copies them.
#[btf_map]
pub static RUNTIMES: HashMap<u32, Layouts, MAX_RUNTIME_PROCESSES, GROWING> = HashMap::new();

type Counts = HashMap<SampleKey, Count, MAX_COUNTS, GROWING>;

/// Holds the one of the two maps of counts whose turn it is.
#[btf_map]
pub static COUNTS: ArrayOfMaps<Counts, 1> = ArrayOfMaps::new();

/// They are declared here, since Linux 6.1 takes only a map that has BTF, as the slot's model has.
#[btf_map]
static COUNTS_EVEN: Counts = HashMap::new();
#[btf_map]
static COUNTS_ODD: Counts = HashMap::new();

/// The frame at the start of each file or copy of code. Memory of a JIT compiler has one in no file.
#[btf_map]
pub static FILES: HashMap<FileKey, Frame, MAX_FILES, GROWING> = HashMap::new();

#[btf_map]
pub static CHUNKS: HashMap<u64, Chunk, MAX_CHUNKS, GROWING> = HashMap::new();

#[btf_map]
pub static TABLES: Array<u64, TABLE_WORDS, SHARED> = Array::new();

/// A byte of flags for each pid, so that the set is never full. The agent sizes it.
#[btf_map]
pub static FOLLOWED: Array<[u8; 8], 1, SHARED> = Array::new();

#[btf_map]
pub static CGROUPS: HashMap<u64, u8, MAX_CGROUPS> = HashMap::new();

#[btf_map]
pub static NAME_RULES: HashMap<[u8; 16], u32, MAX_CGROUPS, GROWING> = HashMap::new();

#[btf_map]
pub static CGROUP_RULES: HashMap<u64, u32, MAX_CGROUPS, GROWING> = HashMap::new();

/// Those of one CPU lie together, in the order of the events. The agent sizes it.
#[btf_map]
pub static COUNTERS: Array<CpuCounters, 1, SHARED> = Array::new();

#[btf_map]
pub static WORKSPACE: PerCpuArray<Workspace, 1> = PerCpuArray::new();
