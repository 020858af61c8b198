//! Language runtimes: finding them in a process, and reading the names of their code.
//!
//! Each has a folder here, and one in `perfkit-common` for what runs at a sample. Nothing is loaded
//! into a process, and its memory is only read. That memory is hostile: every length and every loop
//! is bounded, and a name counts only if its object was the sampled one before and after the read.

mod attached_runtimes;
mod code;
mod hotspot;
pub mod jit;
mod memory;
mod python;
mod runtime;

pub use attached_runtimes::AttachedRuntimes;
pub use code::Code;
pub use memory::LiveMemory;
pub use runtime::{Execution, Refusal, Runtime};

use crate::binaries::Binary;
use crate::profile::Map;

const MAX_RECOGNISED: usize = 1 << 13;

type Recognise = fn(&Binary) -> Option<Box<dyn Runtime>>;

/// Each runtime, and the start of the name of any shared library that holds it.
const ALL: [(Recognise, &str); 2] =
    [(python::recognise, "libpython"), (hotspot::recognise, "libjvm")];

/// Whether a file is worth opening: most of a process's libraries are not.
pub fn may_be_in(path: &[u8]) -> bool {
    let name = String::from_utf8_lossy(path.rsplit(|&byte| byte == b'/').next().unwrap_or(path));
    !name.contains(".so") || ALL.iter().any(|(_, library)| name.starts_with(library))
}

/// Looks into each file only once. It has what it found by the file's id.
#[derive(Default)]
pub struct Recogniser(Map<u64, Option<Box<dyn Runtime>>>);

impl Recogniser {
    pub fn runtime_in(&mut self, binary: &Binary) -> Option<Box<dyn Runtime>> {
        self.find(binary).map(Runtime::afresh)
    }

    pub fn execution_in(&mut self, binary: &Binary) -> Option<Execution> {
        self.find(binary).map(Runtime::execution)
    }

    fn find(&mut self, binary: &Binary) -> Option<&dyn Runtime> {
        if self.0.len() > MAX_RECOGNISED {
            self.0.clear();
        }
        let recognise = || {
            let candidates = may_be_in(binary.path.as_bytes()).then_some(ALL)?;
            candidates.iter().find_map(|(recognise, _)| recognise(binary))
        };
        self.0.entry(binary.id).or_insert_with(recognise).as_deref()
    }
}

/// Reads every kind of code from a file that stands for a process's memory. `seed` picks the layouts.
#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(file: std::fs::File, seed: u64) {
    use perfkit_common::runtimes::CodeRef;

    let (mut memory, mut layouts) = (LiveMemory::new(file.into()), bytemuck::Zeroable::zeroed());
    let python = python::imagined(&mut layouts);
    for mut runtime in
        [python].into_iter().chain(hotspot::imagined(seed, &mut memory, &mut layouts))
    {
        for kind in 1..=3 {
            let code =
                runtime.identify(&mut memory, &layouts, CodeRef { kind, address: 0, hash: 0 });
            let code = code.and_then(|code| runtime.read(&mut memory, &layouts, code));
            code.inspect(|code| _ = (code.bytes(), code.scopes_at(seed as u32).count()));
        }
    }
}
