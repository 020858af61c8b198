//! Finds the parts of a Go program's table through the runtime's `moduledata`.
//!
//! The table's own section would not do: an external linker may merge it into another, and it says
//! neither where the code starts nor where the inlined calls are.

use std::ops::Range;

use crate::binaries::Section;
use crate::binaries::parse::ElfFile;

const GO_1_18: u32 = 0xffff_fff0;
const GO_1_20: u32 = 0xffff_fff1;
const MAX_DATA: u64 = 16 << 20;
const MAX_RELOCATIONS: u64 = 64 << 20;
const MAX_FUNCTIONS: u64 = 1 << 21;
const MAX_CANDIDATES: usize = 64;
/// As much of `moduledata` as is needed.
const WORDS: usize = 48;
/// One function in so many has its start kept in memory.
pub const STRIDE: usize = 128;

/// Each part is given by its virtual addresses.
pub struct Module {
    pub before_1_20: bool,
    pub names: Range<u64>,
    /// For each compilation unit, the offsets of its files in `files`.
    pub units: Range<u64>,
    pub files: Range<u64>,
    /// Tables from the offset in a function to a value.
    pub values: Range<u64>,
    /// Pairs of a start and the offset of a description, and then the descriptions.
    pub functions: Range<u64>,
    pub count: u64,
    /// The bytes of the shortest instruction, in which `values` counts.
    pub quantum: u8,
    pub text: u64,
    pub function_data: u64,
    /// The offset from `text` of every [`STRIDE`]th function.
    pub starts: Vec<u32>,
}

impl Module {
    pub fn find(binary: &ElfFile) -> Option<Self> {
        let elf = binary.elf();
        let section = elf.section(".go.module").or_else(|| elf.section(".noptrdata"))?;
        let mut data = words(&binary.read(section.offset, section.size.min(MAX_DATA))?);
        data.extend([0; WORDS]);
        Self::among(binary, &data).or_else(|| {
            relocate(binary, section, &mut data)?;
            Self::among(binary, &data)
        })
    }

    fn among(binary: &ElfFile, data: &[u64]) -> Option<Self> {
        // It starts with a pointer to the header, and a slice of the names that follow the header.
        let is_likely = |w: &&[u64]| {
            (72..=128).contains(&w[1].wrapping_sub(w[0])) && w[2] == w[3] && w[4] > w[1]
        };
        let mut candidates = data.windows(WORDS).filter(is_likely).take(MAX_CANDIDATES);
        let (fields, magic, count, quantum) = candidates.find_map(|fields| {
            let header = binary.read_mapped(fields[0], 16)?;
            let magic = word(&header, 0).filter(|magic| [GO_1_18, GO_1_20].contains(magic))?;
            Some((fields, magic, u64::from(word(&header, 8)?), header[6]))
        })?;
        let part = |at: usize, size: u64| {
            Some(fields[at]..fields[at].checked_add(fields[at + 1].checked_mul(size)?)?)
        };
        let functions = part(13, 1).filter(|_| count <= MAX_FUNCTIONS)?;
        let pairs = binary.read_mapped(functions.start, count * 8)?;
        // Since Go 1.26 the table's end comes next, which finds the field wherever it has moved.
        let end = binary.elf().section(".gopclntab").map(|s| s.address.wrapping_add(s.size));
        let before_end = (40..WORDS - 1).find(|at| Some(fields[at + 1]) == end);
        Some(Self {
            before_1_20: magic == GO_1_18,
            names: part(1, 1)?,
            units: part(4, 4)?,
            files: part(7, 1)?,
            values: part(10, 1)?,
            functions,
            count,
            quantum,
            text: Some(fields[22]).filter(|&text| text < 1 << 62)?,
            function_data: fields[if magic == GO_1_18 { 38 } else { before_end.unwrap_or(40) }],
            starts: pairs.chunks(8 * STRIDE).filter_map(|pairs| word(pairs, 0)).collect(),
        })
    }
}

/// lld leaves the pointers of a position-independent file empty, for the loader to fill.
fn relocate(binary: &ElfFile, section: &Section, data: &mut [u64]) -> Option<()> {
    const BLOCK: u64 = 24 << 12;
    let table = binary.elf().section(".rela.dyn")?;
    let relative = binary.elf().definition()?.relative_relocation;
    for at in (0..table.size.min(MAX_RELOCATIONS)).step_by(BLOCK as usize) {
        let block = words(&binary.read(table.offset.checked_add(at)?, BLOCK.min(table.size - at))?);
        for &[address, kind, addend] in block.as_chunks().0 {
            if kind == u64::from(relative)
                && let Some(word) = data.get_mut(address.wrapping_sub(section.address) as usize / 8)
            {
                *word = addend;
            }
        }
    }
    Some(())
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word)).collect()
}

pub fn word(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
