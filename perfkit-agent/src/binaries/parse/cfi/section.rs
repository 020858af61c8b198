//! Call frame information that has no index: `.debug_frame`, and `.eh_frame` in a static program.

use gimli::{BaseAddresses, CieOrFde, DebugFrame, EhFrame, LittleEndian, UnwindSection};

use super::TableBuilder;
use super::eh_frame_hdr::Index;
use crate::arch::Bytes;
use crate::binaries::parse::ElfFile;

/// A larger section would hold up the samples of other programs while it is read.
const MAX_BYTES: u64 = 16 << 20;
/// A real common entry takes a few dozen bytes, and it is parsed again for each function.
const MAX_COMMON_BYTES: usize = 1024;

#[derive(Default)]
struct Loaded {
    bytes: Vec<u8>,
    bases: BaseAddresses,
    /// The address of each function and the offset of its entry, in order.
    index: Vec<(u64, usize)>,
}

#[derive(Default)]
pub struct Sections {
    debug_frame: Loaded,
    eh_frame: Loaded,
}

impl Sections {
    pub fn read(binary: &ElfFile) -> Self {
        let load = |name| {
            let section = binary.elf().section(name)?;
            let bytes = binary.contents(section, MAX_BYTES)?;
            let bases = BaseAddresses::default().set_eh_frame(section.address);
            Some(Loaded { bytes, bases, index: Vec::new() })
        };
        let mut debug_frame = load(".debug_frame").unwrap_or_default();
        debug_frame.index = index(&debug_frame.as_debug_frame(), &debug_frame.bases);
        let unindexed = Index::of(binary).is_none();
        let mut eh_frame = unindexed.then(|| load(".eh_frame")).flatten().unwrap_or_default();
        eh_frame.index = index(&EhFrame::new(&eh_frame.bytes, LittleEndian), &eh_frame.bases);
        Self { debug_frame, eh_frame }
    }

    /// The memory that they take.
    pub fn bytes(&self) -> usize {
        let size = |loaded: &Loaded| loaded.bytes.len() + size_of_val(&*loaded.index);
        size(&self.debug_frame) + size(&self.eh_frame)
    }

    pub fn insert(&self, builder: &mut TableBuilder<'_>) {
        let mut debug_frame = self.debug_frame.as_debug_frame();
        debug_frame.set_vendor(builder.definition.dwarf_vendor);
        self.debug_frame.insert(&debug_frame, builder);
        let mut eh_frame = EhFrame::new(&self.eh_frame.bytes, LittleEndian);
        eh_frame.set_vendor(builder.definition.dwarf_vendor);
        self.eh_frame.insert(&eh_frame, builder);
    }
}

impl Loaded {
    fn as_debug_frame(&self) -> DebugFrame<Bytes<'_>> {
        DebugFrame::new(&self.bytes, LittleEndian)
    }

    fn insert<'a, S: UnwindSection<Bytes<'a>>>(&self, section: &S, builder: &mut TableBuilder<'_>) {
        let first = self.index.partition_point(|entry| entry.0 <= builder.range.start);
        for &(start, offset) in &self.index[first.saturating_sub(1)..] {
            if start >= builder.range.end || !builder.spend(64) {
                return;
            }
            if let Ok(entry) =
                section.fde_from_offset(&self.bases, offset.into(), S::cie_from_offset)
            {
                builder.describe(section, &self.bases, &entry);
            }
        }
    }
}

fn index<'a, S: UnwindSection<Bytes<'a>>>(section: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    let mut common = crate::profile::Map::default();
    while let Ok(Some(entry)) = entries.next() {
        match entry {
            CieOrFde::Cie(entry) if entry.entry_len() > MAX_COMMON_BYTES => break,
            CieOrFde::Cie(entry) => _ = common.insert(entry.offset(), entry),
            CieOrFde::Fde(partial) => {
                let entry = partial.parse(|_, _, offset| {
                    let offset = gimli::UnwindOffset::into(offset);
                    common.get(&offset).cloned().ok_or(gimli::Error::NoUnwindInfoForAddress)
                });
                // A linker leaves the entry of a function that it dropped at the address 0.
                let entry = entry.ok().filter(|entry| entry.initial_address() != 0);
                index.extend(entry.map(|entry| (entry.initial_address(), entry.offset())));
            }
        }
    }
    index.sort_unstable();
    index
}
