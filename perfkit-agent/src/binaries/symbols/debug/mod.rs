//! Finds what was stripped from a binary, in the places where gdb looks.

mod debuginfod;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::binaries::access::Subject;
use crate::binaries::elf::Link;
use crate::binaries::{Binary, Root};
pub use debuginfod::{Debuginfod, Download};

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A checksum needs all of a file to be read.
const MAX_CHECKSUMMED: u64 = 512 << 20;
const CHECKSUM_READ: u64 = 1 << 20;

pub struct Search {
    /// Whether DWARF is wanted as well as symbols.
    pub source: bool,
    server: Option<Debuginfod>,
}

impl Search {
    pub fn new(source: bool, server: Option<Debuginfod>) -> Self {
        Self { source, server }
    }

    /// The separate debug file of a binary. `download` is set if it may yet arrive.
    pub fn debug_file(&self, binary: &Binary, download: &mut Option<Download>) -> Option<Binary> {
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
        self.find(binary, &paths, id, fits, download)
    }

    /// The file into which `dwz` moved what `dwarf` has in common with others.
    pub fn shared_file(
        &self,
        binary: &Binary,
        dwarf: &Binary,
        download: &mut Option<Download>,
    ) -> Option<Binary> {
        let link = dwarf.elf().shared_link.as_ref()?;
        let (name, id) = (path_of(link), &link.identity);
        let paths = [build_id_path(id)?, Path::new(&dwarf.path).parent()?.join(name)];
        self.find(binary, &paths, id, |file| file.elf().build_id == *id, download)
    }

    fn find(
        &self,
        binary: &Binary,
        paths: &[PathBuf],
        id: &[u8],
        fits: impl Fn(&Binary) -> bool,
        download: &mut Option<Download>,
    ) -> Option<Binary> {
        let open = |root: &Root, on_host, path: &Path| {
            let handle =
                root.find(path, Subject::DebugPaths { binary: binary.id, on_host }).ok()?;
            let (file, stat) = handle.open(|found| found.version.size > 0).ok()?;
            Some(Binary::foreign(path.display().to_string(), file, &stat))
        };
        let own = paths.iter().filter_map(|path| open(binary.root.as_ref()?, false, path));
        let mut files = own.chain(paths.iter().filter_map(|path| open(&Root::HOST, true, path)));
        files.find(&fits).or_else(|| self.server.as_ref()?.file(id, download).filter(fits))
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
