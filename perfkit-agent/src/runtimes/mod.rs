//! Language runtimes: finding them in a process, and reading the names of their code.
//!
//! Each has a folder here, and one in `perfkit-common` for what runs at a sample. Nothing is loaded
//! into a process, and its memory is only read. That memory is hostile: every length and every loop
//! is bounded, and a name counts only if its object was the sampled one before and after the read.

mod attached_runtimes;
mod code;
mod dotnet;
pub mod go;
mod hotspot;
pub mod jit;
mod memory;
mod php;
mod python;
mod ruby;
mod runtime;
mod thread_names;
mod v8;

use std::cell::LazyCell;

pub use attached_runtimes::AttachedRuntimes;
pub use code::Code;
pub use memory::LiveMemory;
use perfkit_common::runtimes::kind;
use runtime::exports_much;
pub use runtime::{Execution, Refusal, Runtime, Wanted};
pub use thread_names::ThreadNames;

use crate::binaries::Binary;
use crate::profile::Map;

const MAX_RECOGNISED: usize = 1 << 13;

type Recognise = fn(&Binary, &Wanted) -> Option<Box<dyn Runtime>>;

/// Each runtime, the start of the name of any shared library that holds it, and any symbol that
/// such a file must export.
const ALL: [(Recognise, Option<&str>, Option<&str>); 7] = [
    (python::recognise, Some("libpython"), None),
    (hotspot::recognise, Some("libjvm"), None),
    (v8::recognise, Some("libnode"), Some(v8::EXPORT)),
    (dotnet::recognise, Some("libcoreclr.so"), None),
    (ruby::recognise, Some("libruby"), Some("rb_iseq_eval")),
    (php::recognise, Some("libphp"), Some("zend_execute")),
    (go::recognise, None, None),
];

/// The code that some copied texts stand for.
pub fn from_texts(kind: u64, texts: [&[u8]; 3]) -> Option<Code> {
    (kind == kind::PHP).then(|| php::from_texts(texts))
}

fn recognise(binary: &Binary, wanted: &Wanted) -> Option<Box<dyn Runtime>> {
    let exports = LazyCell::new(|| {
        let names = Vec::from_iter(ALL.iter().filter_map(|(.., export)| *export));
        let found = exports_much(binary).then(|| binary.symbols(&names, false));
        Vec::from_iter(
            names
                .iter()
                .zip(found.unwrap_or_default())
                .filter_map(|(name, it)| it.and(Some(*name))),
        )
    });
    let mut candidates =
        ALL.iter().filter(|(.., export)| export.is_none_or(|it| exports.contains(&it)));
    candidates.find_map(|(recognise, ..)| recognise(binary, wanted))
}

/// Whether a file is worth opening: most of a process's libraries are not.
pub fn may_be_in(path: &[u8]) -> bool {
    let name = String::from_utf8_lossy(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path));
    !name.contains(".so")
        || ALL.iter().any(|(_, library, _)| library.is_some_and(|it| name.starts_with(it)))
}

/// Looks into each file only once.
#[derive(Default)]
pub struct Recogniser {
    pub wanted: Wanted,
    /// By the file's id.
    found: Map<u64, Option<Box<dyn Runtime>>>,
}

impl Recogniser {
    pub fn runtime_in(&mut self, binary: &Binary) -> Option<Box<dyn Runtime>> {
        self.find(binary).map(Runtime::afresh)
    }

    pub fn execution_in(&mut self, binary: &Binary) -> Option<Execution> {
        self.find(binary).map(Runtime::execution)
    }

    fn find(&mut self, binary: &Binary) -> Option<&dyn Runtime> {
        if self.found.len() > MAX_RECOGNISED {
            self.found.clear();
        }
        let recognise =
            || may_be_in(binary.path.as_bytes()).then(|| recognise(binary, &self.wanted))?;
        self.found.entry(binary.id.number()).or_insert_with(recognise).as_deref()
    }
}

/// Reads every kind of code from a file that stands for a process's memory. `seed` picks the layouts.
#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(file: std::fs::File, seed: u64) {
    use bytemuck::Zeroable;
    use perfkit_common::runtimes::CodeRef;

    let (mut memory, mut layouts) = (LiveMemory::new(file.into()), Zeroable::zeroed());
    let fixed = [
        python::imagined(seed, &mut layouts),
        v8::imagined(seed, &mut layouts),
        ruby::imagined(seed, &mut layouts),
        php::imagined(),
        dotnet::imagined(seed, &mut layouts),
    ];
    for mut runtime in fixed.into_iter().chain(hotspot::imagined(seed, &mut memory, &mut layouts)) {
        runtime.thread_name(&mut memory, &layouts, seed as u32);
        for kind in 1..=kind::LAST {
            let (address, owner) = (seed % 512, seed % 257);
            let code = CodeRef { kind, address, owner, ..CodeRef::zeroed() };
            runtime.identify(&mut memory, &layouts, code);
            let code = runtime.read(&mut memory, &layouts, code);
            code.inspect(|code| _ = (code.bytes(), code.scopes_at(seed as u32).count()));
        }
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub use dotnet::fuzz as fuzz_dotnet;
/// The parsers of V8's scripts and tables, which memory full of noise seldom reaches.
#[cfg(any(test, feature = "fuzz"))]
pub use v8::fuzz as fuzz_v8;
