//! Names for code: from a file and an offset, or a kernel address, to a frame.
//!
//! What was found out is kept from one batch to the next, within a bound. Nothing here fails: code
//! whose name cannot be had gets a frame without one.

mod debug;
mod file;
mod kernel;
mod recent;
mod spans;
#[cfg(test)]
mod tests;

use crate::binaries::Binary;
use crate::binaries::cache::Key;
use crate::profile::{Frame, FrameId, Module, ModuleId, Profile};
use debug::{Debuginfod, Search};
use file::FileNames;
use kernel::Kernel;
use recent::RecentFiles;

/// For the names of all files together.
const BUDGET: usize = 32 << 20;

/// Makes named frames. It reads nothing until a frame needs it.
pub struct Symbolizer {
    files: RecentFiles,
    kernel: Kernel,
    search: Search,
}

impl Symbolizer {
    /// With `source`, frames get their source lines and the functions inlined into them.
    pub fn new(source: bool) -> Self {
        Self::with(Search::new(source, Debuginfod::from_environment()))
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub fn offline() -> Self {
        Self::with(Search::new(false, None))
    }

    fn with(search: Search) -> Self {
        Self { search, files: RecentFiles::new(BUDGET), kernel: Kernel::new("/".into()) }
    }

    pub fn module(&mut self, binary: &Binary, profile: &mut Profile) -> ModuleId {
        let path = profile.text(&binary.path);
        let build_id = profile.text(&hex::encode(&binary.elf().build_id));
        profile.modules.intern(Module { path, build_id, ..Module::default() })
    }

    /// Pushes the frames at a file offset, outermost first. There is always at least one.
    pub fn user(
        &mut self,
        binary: &Binary,
        offset: u64,
        profile: &mut Profile,
        out: &mut Vec<FrameId>,
    ) {
        let module = self.module(binary, profile);
        let mut frame = Frame { module, address: offset, ..Frame::default() };
        let Some(address) = binary.elf().address_of(offset) else {
            return out.push(profile.frames.intern(frame));
        };
        let load = || FileNames::load(binary, &self.search);
        self.files.with(binary, load, |file| {
            file.search_if_due(binary, address, &self.search);
            let [symbol, source] =
                file.find(binary, address).map(|it| it.filter(|it| !it.lines.is_empty()));
            if let Some(symbol) = symbol {
                frame.function = profile.text(&symbol.lines[0].function);
                frame.function_offset = address.wrapping_sub(symbol.function_start) as u32;
            }
            let Some(span) = source.or(symbol) else {
                return out.push(profile.frames.intern(frame));
            };
            for place in &span.lines {
                if frame.inlined || frame.function.is_empty() {
                    frame.function = profile.text(&place.function);
                }
                (frame.file, frame.line) = (profile.text(&place.file), place.line);
                frame.start_line = place.start_line;
                out.push(profile.frames.intern(frame));
                frame.inlined = true;
            }
        });
    }

    /// Frees what is known of files that have been closed.
    pub fn sweep(&mut self) {
        self.files.sweep();
    }

    /// The frame at an address in the kernel, one of its modules or a BPF program.
    pub fn kernel(&mut self, address: u64, profile: &mut Profile) -> FrameId {
        self.kernel.frame(address, profile)
    }

    /// That of the running kernel, in hexadecimal.
    pub fn kernel_build_id(&self) -> String {
        self.kernel.build_id(None)
    }

    /// The running kernel itself. Its addresses are 0 if they are hidden.
    pub fn kernel_module(&mut self, profile: &mut Profile) -> Option<ModuleId> {
        self.kernel.module(profile)
    }

    /// Notes code that the kernel has just generated. It replaces any that it overlaps.
    pub fn kernel_symbol_added(&mut self, address: u64, len: u32, name: &str) {
        self.kernel.generated.add(address, len, name);
    }
}

/// The file on this machine that has what was stripped from a binary.
pub fn debug_file(binary: &Binary) -> Option<Binary> {
    Search::new(false, None).debug_file(binary, &mut Default::default())
}

/// The symbol at which the kernel of this build id starts. Only the running one can be asked.
pub fn kernel_start_symbol(build_id: &str) -> String {
    let kernel = Kernel::new("/".into());
    let start = (kernel.build_id(None) == build_id).then(|| kernel.start()).flatten();
    start.map_or("_text".into(), |(_, symbol)| symbol)
}

/// The place in the cache for some other fact about the running kernel.
pub fn kernel_key(subject: &str) -> Option<Key> {
    Kernel::new("/".into()).key(subject)
}
