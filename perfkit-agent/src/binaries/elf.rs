//! The headers of an ELF file.

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::pod::{Pod, slice_from_all_bytes};
use object::read::elf::{FileHeader, NoteIterator};

use super::Binary;

/// Real programs have a dozen segments and a few dozen sections.
const MAX_HEADERS: u16 = 4096;
const MAX_NAMES: u64 = 1 << 20;
const MAX_NOTES: u64 = 1 << 16;
const MAX_BUILD_ID: usize = 64;

/// A part of the file that is loaded.
#[derive(Clone, Copy, Debug)]
struct Segment {
    address: u64,
    offset: u64,
    size: u64,
    executable: bool,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: Box<str>,
    pub address: u64,
    pub offset: u64,
    /// In the file: 0 for a section that has no bytes there.
    pub size: u64,
    pub header: SectionHeader64<LE>,
}

#[derive(Debug, Default)]
pub struct Elf {
    /// Empty if there is none.
    pub build_id: Vec<u8>,
    /// Whether its code is for this machine's architecture.
    pub is_native: bool,
    pub entry: u64,
    /// The address of `.eh_frame_hdr`, which is known even without section headers.
    pub eh_frame_hdr: Option<u64>,
    /// The address of the dynamic section, likewise.
    pub dynamic: Option<u64>,
    /// By index. Empty if the section headers are stripped or damaged.
    pub sections: Vec<Section>,
    segments: Vec<Segment>,
}

impl Elf {
    pub(super) fn parse(binary: &Binary) -> Option<Self> {
        let bytes = binary.read(0, size_of::<FileHeader64<LE>>() as u64)?;
        let header = FileHeader64::<LE>::parse(&*bytes).ok()?;
        header.endian().ok()?;
        let is_native = header.e_machine.get(LE) == elf::EM_X86_64;
        let mut elf = Self { is_native, entry: header.e_entry.get(LE), ..Self::default() };
        let programs: Vec<ProgramHeader64<LE>> =
            table(binary, header.e_phoff.get(LE), header.e_phnum.get(LE))?;
        for program in programs {
            let (address, offset) = (program.p_vaddr.get(LE), program.p_offset.get(LE));
            // A file that was cut short keeps what it still has.
            let size = program.p_filesz.get(LE).min(binary.version.size.saturating_sub(offset));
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
        Some(elf)
    }

    /// The first section of this name that has bytes in the file.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| &*section.name == name && section.size > 0)
    }

    /// The virtual address of the code at a file offset.
    pub fn address_of(&self, offset: u64) -> Option<u64> {
        // Code that a program makes executable by itself is in a segment without the flag.
        let holds = |segment: &&Segment| offset.wrapping_sub(segment.offset) < segment.size;
        let segment = self.segments.iter().filter(holds).max_by_key(|s| s.executable)?;
        Some(segment.address + (offset - segment.offset))
    }

    /// The virtual addresses at which the page at a file offset is loaded. Segments may share one.
    pub fn addresses_of_page(&self, offset: u64) -> impl Iterator<Item = u64> {
        const PAGE: u64 = 4096;
        let holds =
            move |it: &&Segment| (it.offset & !(PAGE - 1)..it.offset + it.size).contains(&offset);
        let segments = self.segments.iter().filter(holds);
        segments
            .map(move |segment| segment.address.wrapping_add(offset).wrapping_sub(segment.offset))
    }

    /// The file offset of a virtual address, and the bytes from there to the end of its segment.
    pub fn locate(&self, address: u64) -> Option<(u64, u64)> {
        self.segments.iter().find_map(|segment| {
            let distance = address.checked_sub(segment.address).filter(|&d| d < segment.size)?;
            Some((segment.offset + distance, segment.size - distance))
        })
    }

    /// The file offset, the virtual address and the size of each executable segment.
    pub fn code(&self) -> impl Iterator<Item = (u64, u64, u64)> {
        let code = self.segments.iter().filter(|segment| segment.executable);
        code.map(|segment| (segment.offset, segment.address, segment.size))
    }
}

fn table<T: Pod>(binary: &Binary, offset: u64, count: u16) -> Option<Vec<T>> {
    let bytes = binary.read(offset, u64::from(count.min(MAX_HEADERS)) * size_of::<T>() as u64)?;
    Some(slice_from_all_bytes(&bytes).ok()?.to_vec())
}

fn sections(binary: &Binary, file: &FileHeader64<LE>) -> Option<Vec<Section>> {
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
            header,
        }
    };
    Some(headers.into_iter().map(section).collect())
}

fn build_id(binary: &Binary, offset: u64, size: u64, align: u64) -> Option<Vec<u8>> {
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
