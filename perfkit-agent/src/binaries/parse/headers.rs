//! Parses the headers of an ELF file.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{Pod, slice_from_all_bytes};
use object::read::elf::{FileHeader, NoteIterator};

use super::blocks::Blocks;
use crate::binaries::elf::{Elf, Link, MAX_BUILD_ID, MAX_HEADERS, MAX_LINK, Section, Segment};

const MAX_NAMES: u64 = 1 << 20;
const MAX_NOTES: u64 = 1 << 16;

/// `None` unless it is a sound 64-bit little-endian ELF file.
pub fn parse(binary: &Blocks) -> Option<Elf> {
    let bytes = binary.read(0, size_of::<FileHeader64<LE>>() as u64)?;
    let header = FileHeader64::<LE>::parse(&*bytes).ok()?;
    header.endian().ok()?;
    let machine = header.e_machine.get(LE).0;
    let mut elf = Elf { machine, entry: header.e_entry.get(LE), ..Elf::default() };
    let programs: Vec<ProgramHeader64<LE>> =
        table(binary, header.e_phoff.get(LE), header.e_phnum.get(LE))?;
    for program in programs {
        let (address, offset) = (program.p_vaddr.get(LE), program.p_offset.get(LE));
        // A file that was cut short keeps what it still has.
        let size = program.p_filesz.get(LE).min(binary.size.saturating_sub(offset));
        match program.p_type.get(LE) {
            elf::PT_LOAD if address.checked_add(size).is_some() => {
                let executable = program.p_flags.get(LE).contains(elf::PF_X);
                elf.segments.push(Segment { address, offset, size, executable });
            }
            elf::PT_GNU_EH_FRAME => elf.eh_frame_hdr = Some(address),
            elf::PT_DYNAMIC => elf.dynamic = Some(address),
            elf::PT_NOTE if elf.build_id.is_empty() => {
                let id = build_id(binary, offset, size, program.p_align.get(LE));
                elf.build_id = id.unwrap_or_default();
            }
            _ => {}
        }
    }
    elf.sections = sections(binary, header).unwrap_or_default();
    // Go's linker leaves this note outside any segment, and a debug file's segments are stale.
    if let Some(note) = elf.section(".note.gnu.build-id")
        && let Some(id) = build_id(binary, note.offset, note.size, 4)
    {
        elf.build_id = id;
    }
    let link = |name| link(binary, elf.section(name)?);
    (elf.debug_link, elf.shared_link) = (link(".gnu_debuglink"), link(".gnu_debugaltlink"));
    Some(elf)
}

fn table<T: Pod>(binary: &Blocks, offset: u64, count: u16) -> Option<Vec<T>> {
    let bytes = binary.read(offset, u64::from(count.min(MAX_HEADERS)) * size_of::<T>() as u64)?;
    Some(slice_from_all_bytes(&bytes).ok()?.to_vec())
}

fn sections(binary: &Blocks, file: &FileHeader64<LE>) -> Option<Vec<Section>> {
    let headers: Vec<SectionHeader64<LE>> =
        table(binary, file.e_shoff.get(LE), file.e_shnum.get(LE))?;
    let names = headers.get(usize::from(file.e_shstrndx.get(LE).0))?;
    let names = binary.read(names.sh_offset.get(LE), names.sh_size.get(LE).min(MAX_NAMES))?;
    let section = |header: SectionHeader64<LE>| {
        let name = names.get(header.sh_name.get(LE) as usize..).unwrap_or_default();
        let name = name[..name.len().min(64)].split(|&byte| byte == 0).next().unwrap_or_default();
        let in_file = header.sh_type.get(LE) != elf::SHT_NOBITS;
        Section {
            name: String::from_utf8_lossy(name).into(),
            address: header.sh_addr.get(LE),
            offset: header.sh_offset.get(LE),
            size: if in_file { header.sh_size.get(LE) } else { 0 },
            loaded_size: header.sh_size.get(LE),
            kind: header.sh_type.get(LE).0,
            link: header.sh_link.get(LE),
            is_code: header.sh_flags.get(LE).contains(elf::SHF_EXECINSTR),
            is_compressed: header.sh_flags.get(LE).contains(elf::SHF_COMPRESSED),
        }
    };
    Some(headers.into_iter().map(section).collect())
}

fn link(binary: &Blocks, section: &Section) -> Option<Link> {
    let bytes = binary.read(section.offset, Some(section.size).filter(|&it| it <= MAX_LINK)?)?;
    let end = memchr::memchr(0, &bytes)?;
    Some(Link { path: bytes[..end].into(), identity: bytes[end + 1..].into() })
}

fn build_id(binary: &Blocks, offset: u64, size: u64, align: u64) -> Option<Vec<u8>> {
    build_id_in_notes(&binary.read(offset, size.min(MAX_NOTES))?, align)
}

/// The GNU build id among a series of ELF notes.
pub fn build_id_in_notes(bytes: &[u8], align: u64) -> Option<Vec<u8>> {
    let mut notes = NoteIterator::<FileHeader64<LE>>::new(LE, align, bytes).ok()?;
    while let Some(note) = notes.next().ok()? {
        if note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID {
            return (note.desc().len() <= MAX_BUILD_ID).then(|| note.desc().to_vec());
        }
    }
    None
}
