//! Finds what was stripped from a binary, in the places where gdb looks.

mod debuginfod;

use std::ffi::OsStr;
use std::iter::repeat;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::binaries::access::{Subject, is_timeout};
use crate::binaries::elf::Link;
use crate::binaries::{Binary, Root};
pub use debuginfod::Debuginfod;
use debuginfod::Download;

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A checksum needs all of a file to be read.
const MAX_CHECKSUMMED: u64 = 512 << 20;
const CHECKSUM_READ: u64 = 1 << 20;
/// After this, a place that did not answer is tried again.
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// Why a search that found nothing may find something later.
#[derive(Default)]
pub struct Awaited {
    download: Option<Download>,
    timed_out: Option<Instant>,
}

impl Awaited {
    /// Whether to search again now.
    pub fn is_due(&mut self) -> bool {
        let outcome = self.download.as_ref().and_then(Download::outcome);
        self.download.take_if(|_| outcome.is_some());
        outcome == Some(true) || self.timed_out.is_some_and(|time| time.elapsed() > RETRY_PAUSE)
    }
}

pub struct Search {
    /// Whether DWARF is wanted as well as symbols.
    pub source: bool,
    server: Option<Debuginfod>,
}

impl Search {
    pub fn new(source: bool, server: Option<Debuginfod>) -> Self {
        Self { source, server }
    }

    /// The separate debug file of a binary. `awaited` is set if it may yet turn up.
    pub fn debug_file(&self, binary: &Binary, awaited: &mut Awaited) -> Option<Binary> {
        let id = &binary.elf().build_id;
        let link =
            binary.elf().debug_link.as_ref().filter(|link| path_of(link).iter().count() == 1);
        let mut paths = Vec::from_iter(build_id_path(id));
        if let Some(name) = link.map(path_of)
            && let Some(folder) = Path::new(&binary.path).parent()
        {
            let mirror = PathBuf::from(format!("{DEBUG_FOLDER}{}", folder.display()));
            paths.extend([folder.into(), folder.join(".debug"), mirror].map(|at| at.join(name)));
        }
        let crc = link.and_then(|link| link.identity.last_chunk().copied().map(u32::from_le_bytes));
        let fits = |file: &Binary| {
            // A link may have the name of the binary itself.
            let adds =
                file.elf().has_dwarf() || file.elf().has_symbols() && !binary.elf().has_symbols();
            adds && match id.is_empty() {
                true => crc.is_some() && checksum(file) == crc,
                false => file.elf().build_id == *id,
            }
        };
        self.find(binary, &paths, id, fits, awaited)
    }

    /// The file into which `dwz` moved what `dwarf` has in common with others.
    pub fn shared_file(
        &self,
        binary: &Binary,
        dwarf: &Binary,
        awaited: &mut Awaited,
    ) -> Option<Binary> {
        let link = dwarf.elf().shared_link.as_ref()?;
        let (name, id) = (path_of(link), &link.identity);
        let paths = [build_id_path(id)?, Path::new(&dwarf.path).parent()?.join(name)];
        self.find(binary, &paths, id, |file| file.elf().build_id == *id, awaited)
    }

    fn find(
        &self,
        binary: &Binary,
        paths: &[PathBuf],
        id: &[u8],
        fits: impl Fn(&Binary) -> bool,
        awaited: &mut Awaited,
    ) -> Option<Binary> {
        let roots = binary.root.iter().map(|root| (root, false)).chain([(&Root::HOST, true)]);
        let mut has_timed_out = false;
        for (path, (root, on_host)) in roots.flat_map(|root| paths.iter().zip(repeat(root))) {
            let handle =
                root.find(path, Subject::DebugPaths { binary: binary.id.number(), on_host });
            let opened = handle.and_then(|handle| handle.open(|found| found.version.size > 0));
            match opened
                .map(|(file, stat)| Binary::foreign(path.display().to_string(), file, &stat))
            {
                Ok(file) if fits(&file) => return Some(file),
                Ok(file) => has_timed_out |= file.is_unresponsive() && !file.is_given_up(),
                Err(error) => has_timed_out |= is_timeout(&error),
            }
        }
        let fetched = self.server.as_ref().and_then(|it| it.file(id, &mut awaited.download));
        fetched.filter(fits).or_else(|| {
            awaited.timed_out = has_timed_out.then(Instant::now).or(awaited.timed_out);
            None
        })
    }
}

fn build_id_path(id: &[u8]) -> Option<PathBuf> {
    let (first, rest) = id.split_first()?;
    Some(format!("{DEBUG_FOLDER}/.build-id/{first:02x}/{}.debug", hex::encode(rest)).into())
}

fn path_of(link: &Link) -> &Path {
    OsStr::from_bytes(&link.path).as_ref()
}

fn checksum(file: &Binary) -> Option<u32> {
    let size = Some(file.version.size).filter(|&size| size <= MAX_CHECKSUMMED)?;
    let mut crc = flate2::Crc::new();
    for offset in (0..size).step_by(CHECKSUM_READ as usize) {
        crc.update(&file.read(offset, CHECKSUM_READ.min(size - offset))?);
    }
    Some(crc.sum())
}
