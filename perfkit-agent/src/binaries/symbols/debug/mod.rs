//! Finds what was stripped from a binary, in the places where gdb looks.

mod debuginfod;

use std::ffi::OsStr;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::binaries::access::Subject;
use crate::binaries::{Binary, Root};
pub use debuginfod::{Debuginfod, Download};

const DEBUG_FOLDER: &str = "/usr/lib/debug";
const MAX_LINK: u64 = 8192;
/// A checksum needs all of a file to be read.
const MAX_CHECKSUMMED: u64 = 512 << 20;
const CHECKSUM_READ: u64 = 1 << 20;
const MAX_MINI: u64 = 32 << 20;
/// Enough for `xz -9`, whose dictionary has 64 MB.
const MAX_XZ_KB: u32 = 66 << 10;

pub fn has_symbols(file: &Binary) -> bool {
    file.elf().section(".symtab").is_some()
}

pub fn has_dwarf(file: &Binary) -> bool {
    file.elf().section(".debug_info").is_some()
}

/// The small ELF file of symbols that Fedora and its kin pack into stripped binaries.
pub fn mini_debug_info(binary: &Binary) -> Option<Binary> {
    let packed = binary.contents(binary.elf().section(".gnu_debugdata")?, MAX_MINI)?;
    let mut bytes = Vec::new();
    let unpacked = lzma_rust2::XzReader::new_mem_limit(&*packed, false, MAX_XZ_KB);
    unpacked.take(MAX_MINI).read_to_end(&mut bytes).ok()?;
    Some(Binary::from_bytes(binary.path.clone(), bytes.into())).filter(has_symbols)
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

    /// The separate debug file of a binary. `download` is set if it may yet arrive.
    pub fn debug_file(&self, binary: &Binary, download: &mut Option<Download>) -> Option<Binary> {
        let id = &binary.elf().build_id;
        let link = link(binary, ".gnu_debuglink").filter(|(name, _)| name.iter().count() == 1);
        let mut paths = Vec::from_iter(build_id_path(id));
        if let Some((name, _)) = &link
            && let Some(folder) = Path::new(&binary.path).parent()
        {
            let mirror = PathBuf::from(format!("{DEBUG_FOLDER}{}", folder.display()));
            paths.extend([folder.into(), folder.join(".debug"), mirror].map(|at| at.join(name)));
        }
        let crc = link.and_then(|(_, rest)| rest.last_chunk().copied().map(u32::from_le_bytes));
        let fits = |file: &Binary| {
            // A link may have the name of the binary itself.
            let adds = has_dwarf(file) || has_symbols(file) && !has_symbols(binary);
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
        let (name, id) = link(dwarf, ".gnu_debugaltlink")?;
        let paths = [build_id_path(&id)?, Path::new(&dwarf.path).parent()?.join(name)];
        self.find(binary, &paths, &id, |file| file.elf().build_id == id, download)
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

/// The path that a section starts with, and the bytes after its zero.
fn link(file: &Binary, section: &str) -> Option<(PathBuf, Vec<u8>)> {
    let bytes = file.contents(file.elf().section(section)?, MAX_LINK)?;
    let end = memchr::memchr(0, &bytes)?;
    Some((OsStr::from_bytes(&bytes[..end]).into(), bytes[end + 1..].to_vec()))
}

fn checksum(file: &Binary) -> Option<u32> {
    let size = Some(file.version.size).filter(|&size| size <= MAX_CHECKSUMMED)?;
    let mut crc = flate2::Crc::new();
    for offset in (0..size).step_by(CHECKSUM_READ as usize) {
        crc.update(&file.read(offset, CHECKSUM_READ.min(size - offset))?);
    }
    Some(crc.sum())
}
