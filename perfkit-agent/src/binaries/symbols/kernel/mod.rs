//! Names for the kernel, its modules and the code that it generates.

mod generated;
mod home;
mod kallsyms;
#[cfg(test)]
mod tests;

use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::binaries::cache::{self, Key};
use crate::binaries::parse::{build_id_in_notes, demangle};
use crate::profile::{Frame, FrameId, FrameKind, ModuleId, Profile};
use generated::Generated;
use home::Function;
use kallsyms::{Kallsyms, LoadedModule};

/// The wait between two looks at the list of modules, which is cheap to read.
const CHECK_PAUSE: Duration = Duration::from_millis(100);
/// The wait after the symbols were read again, which is not.
const REREAD_PAUSE: Duration = Duration::from_secs(5);
const SYMBOLS: &str = "kernel symbols";

pub struct Kernel {
    /// The folder that holds `proc` and `sys`.
    root: PathBuf,
    /// Read at the first frame: it takes the kernel tens of milliseconds to list them.
    symbols: Option<Kallsyms>,
    /// As they were when the symbols were read, unless those are from the cache.
    modules: Option<Vec<LoadedModule>>,
    next_check: Instant,
    pub generated: Generated,
}

impl Kernel {
    pub fn new(root: PathBuf) -> Self {
        let generated = Generated::default();
        Self { root, symbols: None, modules: None, next_check: Instant::now(), generated }
    }

    pub fn frame(&mut self, address: u64, profile: &mut Profile) -> FrameId {
        let mut frame = Frame { address, kind: FrameKind::Kernel, ..Frame::default() };
        self.refresh(Some(address));
        let listed = self.symbols.as_ref().and_then(|symbols| symbols.find(address));
        // A module may have taken the place of generated code that has gone.
        let found = match (listed, self.generated.find(address)) {
            (Some((home, _)), Some((newer, function))) if home.path == newer.path => {
                Some((newer, Some(function)))
            }
            (None, Some((home, function))) => Some((home, Some(function))),
            _ => listed,
        };
        if let Some((home, function)) = found {
            frame.module = home.intern(profile);
            if let Some(Function { name, offset }) = function {
                frame.function = profile.text(demangle::rust(name).as_deref().unwrap_or(name));
                frame.function_offset = offset;
            }
        }
        profile.frames.intern(frame)
    }

    pub fn module(&mut self, profile: &mut Profile) -> Option<ModuleId> {
        self.refresh(None);
        Some(self.symbols.as_ref()?.kernel.intern(profile))
    }

    /// Reads the symbols if there are none yet, or if `address` may be in a module that is new.
    fn refresh(&mut self, address: Option<u64>) {
        if self.symbols.is_none() {
            self.symbols = self.cached();
        }
        if let Some(symbols) = &self.symbols
            && (address.is_none_or(|it| symbols.is_settled(it)) || Instant::now() < self.next_check)
        {
            return;
        }
        self.next_check = Instant::now() + CHECK_PAUSE;
        // A kernel that cannot load modules has no such file.
        let modules = fs::read_to_string(self.root.join("proc/modules")).unwrap_or_default();
        let modules = LoadedModule::parse_list(&modules);
        if let Some(before) = &self.modules {
            if modules == *before {
                return;
            }
            self.next_check += REREAD_PAUSE;
        }
        let read = self.read(&modules);
        self.modules = Some(modules);
        match read {
            Ok(symbols) => {
                if let (None, Some(key)) = (&self.symbols, self.key(SYMBOLS)) {
                    cache::save_now(key, &symbols.core());
                }
                self.symbols = Some(symbols);
            }
            Err(error) if self.symbols.is_some() => log::debug!("/proc/kallsyms: {error}"),
            Err(error) => {
                let remedy = match error.kind() {
                    io::ErrorKind::PermissionDenied => {
                        "run perfkit as root or with CAP_SYSLOG, and with kernel.kptr_restrict at 0 \
                         or 1 (`sysctl kernel.kptr_restrict=1`)"
                    }
                    _ => "it needs a kernel with CONFIG_KALLSYMS, and a container must not mask it",
                };
                log::warn!("kernel frames have no names: /proc/kallsyms: {error}; {remedy}");
                self.symbols = Some(Kallsyms::nameless(self.build_id(None)));
            }
        }
    }

    fn read(&self, modules: &[LoadedModule]) -> io::Result<Kallsyms> {
        let file = BufReader::with_capacity(1 << 16, File::open(self.root.join("proc/kallsyms"))?);
        Kallsyms::parse(file, modules, |module| self.build_id(module))
    }

    fn cached(&self) -> Option<Kallsyms> {
        let core = cache::load(self.key(SYMBOLS)?)?;
        Some(Kallsyms::from_core(core, self.start()?.0, self.build_id(None)))
    }

    pub fn start(&self) -> Option<(u64, String)> {
        Kallsyms::start(BufReader::new(File::open(self.root.join("proc/kallsyms")).ok()?))
    }

    /// Unlike a file's, the build id of the running kernel can be believed.
    pub fn key(&self, subject: &str) -> Option<Key> {
        Key::of(&(subject, Some(self.build_id(None)).filter(|id| !id.is_empty())?))
    }

    /// That of a module, or of the kernel itself.
    pub fn build_id(&self, module: Option<&str>) -> String {
        let notes = match module {
            Some(name) => Path::new("sys/module").join(name).join("notes/.note.gnu.build-id"),
            None => "sys/kernel/notes".into(),
        };
        let notes = fs::read(self.root.join(notes)).unwrap_or_default();
        hex::encode(build_id_in_notes(&notes, 4).unwrap_or_default())
    }
}
