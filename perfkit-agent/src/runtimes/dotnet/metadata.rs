//! The tables of ECMA-335, II.22 and II.24, read where they lie. A portable PDB has the same form.

use Column::{Blob, Fixed, Guid, Index, Text};
use perfkit_common::runtimes::Memory;

const MAX_STREAMS: u64 = 16;
const MAX_TEXT_WORDS: u32 = 64;
const MAX_NESTING: usize = 8;

const MODULE: usize = 0;
const TYPE: usize = 2;
const METHOD: usize = 6;
const NESTED: usize = 0x29;
pub const DOCUMENT: usize = 0x30;
pub const METHOD_SOURCE: usize = 0x31;

#[derive(Clone, Copy)]
enum Column {
    Fixed(u8),
    Text,
    Guid,
    Blob,
    /// A row of one of these tables, with so many bits that tell which.
    Index(&'static [u8], u32),
}

/// `None` for those after the last that is of use.
fn columns(table: usize) -> Option<&'static [Column]> {
    const ANY_TYPE: Column = Index(&[2, 1, 0x1b], 2);
    const ANY_METHOD: Column = Index(&[6, 0xa], 1);
    const HOLDER: Column = Index(&[0x26, 0x23, 0x27], 2);
    const ATTRIBUTED: &[u8] = &[
        0, 1, 2, 4, 6, 8, 9, 0xa, 0xe, 0x11, 0x14, 0x17, 0x1a, 0x1b, 0x20, 0x23, 0x26, 0x27, 0x28,
        0x2a, 0x2b, 0x2c,
    ];
    Some(match table {
        MODULE => &[Fixed(2), Text, Guid, Guid, Guid],
        0x01 => &[Index(&[0, 0x1a, 0x23, 1], 2), Text, Text],
        TYPE => &[Fixed(4), Text, Text, ANY_TYPE, Index(&[4], 0), Index(&[6], 0)],
        0x04 | 0x17 => &[Fixed(2), Text, Blob],
        METHOD => &[Fixed(8), Text, Blob, Index(&[8], 0)],
        0x08 => &[Fixed(4), Text],
        0x09 => &[Index(&[2], 0), ANY_TYPE],
        0x0a => &[Index(&[2, 1, 0x1a, 6, 0x1b], 3), Text, Blob],
        0x0b => &[Fixed(2), Index(&[4, 8, 0x17], 2), Blob],
        0x0c => &[Index(ATTRIBUTED, 5), Index(&[6, 0xa], 3), Blob],
        0x0d => &[Index(&[4, 8], 1), Blob],
        0x0e => &[Fixed(2), Index(&[2, 6, 0x20], 2), Blob],
        0x0f => &[Fixed(6), Index(&[2], 0)],
        0x10 | 0x1d => &[Fixed(4), Index(&[4], 0)],
        0x11 | 0x1b => &[Blob],
        0x12 => &[Index(&[2], 0), Index(&[0x14], 0)],
        0x14 => &[Fixed(2), Text, ANY_TYPE],
        0x15 => &[Index(&[2], 0), Index(&[0x17], 0)],
        0x18 => &[Fixed(2), Index(&[6], 0), Index(&[0x14, 0x17], 1)],
        0x19 => &[Index(&[2], 0), ANY_METHOD, ANY_METHOD],
        0x1a => &[Text],
        0x1c => &[Fixed(2), Index(&[4, 6], 1), Text, Index(&[0x1a], 0)],
        0x20 => &[Fixed(16), Blob, Text, Text],
        0x23 => &[Fixed(12), Blob, Text, Text, Blob],
        0x26 => &[Fixed(4), Text, Blob],
        0x27 => &[Fixed(8), Text, Text, HOLDER],
        0x28 => &[Fixed(8), Text, HOLDER],
        NESTED => &[Index(&[2], 0), Index(&[2], 0)],
        DOCUMENT => &[Blob, Guid, Blob, Guid],
        METHOD_SOURCE => &[Index(&[0x30], 0), Blob],
        // Only edited or uncompressed metadata has any of the others before these.
        _ => return None,
    })
}

/// A file, whose addresses are its offsets.
pub struct Bytes<'a>(pub &'a [u8]);

impl Memory for Bytes<'_> {
    fn peek(&mut self, address: u64) -> u64 {
        let rest = self.0.get(address as usize..).unwrap_or_default();
        rest.iter().take(8).rfold(0, |word, &byte| word << 8 | u64::from(byte))
    }
}

#[derive(Default)]
struct Table {
    start: u64,
    rows: u32,
    widths: Vec<u8>,
}

#[derive(Default)]
pub struct Metadata {
    /// The addresses of these streams.
    strings: u64,
    pub blobs: u64,
    pub pdb: u64,
    tables: Vec<Table>,
}

fn c_string(address: u64, memory: &mut impl Memory) -> String {
    let bytes = (0..MAX_TEXT_WORDS).flat_map(|word| memory.field(address, word * 8).to_le_bytes());
    String::from_utf8_lossy(&Vec::from_iter(bytes.take_while(|&byte| byte != 0))).into()
}

impl Metadata {
    pub fn read(root: u64, memory: &mut impl Memory) -> Option<Self> {
        (memory.peek(root) as u32 == u32::from_le_bytes(*b"BSJB")).then_some(())?;
        let (mut found, mut tables) = (Self::default(), None);
        let mut header = root.wrapping_add(20 + (memory.field(root, 12) & 0xff));
        for _ in 0..(memory.peek(header.wrapping_sub(2)) & 0xffff).min(MAX_STREAMS) {
            let start = root.wrapping_add(memory.peek(header) & 0xffff_ffff);
            let name = c_string(header.wrapping_add(8), memory);
            match &*name {
                "#~" => tables = Some(start),
                "#Strings" => found.strings = start,
                "#Blob" => found.blobs = start,
                "#Pdb" => found.pdb = start,
                _ => {}
            }
            header = header.wrapping_add(8 + (name.len() as u64 + 1).next_multiple_of(4));
        }
        found.find_tables(tables?, memory);
        Some(found)
    }

    fn find_tables(&mut self, stream: u64, memory: &mut impl Memory) {
        let (wide_heaps, present) = (memory.field(stream, 6), memory.field(stream, 8));
        let mut next = stream.wrapping_add(24);
        let rows: [u32; 64] = std::array::from_fn(|table| {
            let place = (present >> table & 1 != 0).then_some(next);
            next = next.wrapping_add(place.map_or(0, |_| 4));
            place.map_or(0, |it| memory.peek(it) as u32)
        });
        let width = |column: &Column| {
            let is_wide = match *column {
                Fixed(bytes) => return bytes,
                Text => wide_heaps & 1 != 0,
                Guid => wide_heaps & 2 != 0,
                Blob => wide_heaps & 4 != 0,
                Index(tables, bits) => {
                    tables.iter().any(|&it| rows[usize::from(it)] >> (16 - bits) != 0)
                }
            };
            if is_wide { 4 } else { 2 }
        };
        for (table, rows) in rows.into_iter().enumerate() {
            let Some(columns) = columns(table).or((rows == 0).then_some(&[])) else { return };
            let widths = Vec::from_iter(columns.iter().map(width));
            let start = next;
            next = next.wrapping_add(u64::from(rows) * u64::from(widths.iter().sum::<u8>()));
            self.tables.push(Table { start, rows, widths });
        }
    }

    /// Rows count from 1.
    pub fn cell(
        &self,
        table: usize,
        row: u32,
        column: usize,
        memory: &mut impl Memory,
    ) -> Option<u32> {
        let Table { start, rows, widths } = self.tables.get(table)?;
        let index = row.checked_sub(1).filter(|index| index < rows)?;
        let bytes = |widths: &[u8]| u64::from(widths.iter().sum::<u8>());
        let word = memory
            .peek(start.wrapping_add(u64::from(index) * bytes(widths) + bytes(&widths[..column])));
        Some(if widths[column] == 2 { word as u16 as u32 } else { word as u32 })
    }

    fn text(
        &self,
        table: usize,
        row: u32,
        column: usize,
        memory: &mut impl Memory,
    ) -> Option<String> {
        Some(c_string(
            self.strings.wrapping_add(self.cell(table, row, column, memory)?.into()),
            memory,
        ))
    }

    /// The last row whose cell in a sorted column is at most `value`, or 0.
    fn last_up_to(&self, table: usize, column: usize, value: u32, memory: &mut impl Memory) -> u32 {
        let (mut low, mut high) = (0, self.tables.get(table).map_or(0, |it| it.rows));
        while low < high {
            let middle = high - (high - low) / 2;
            match self.cell(table, middle, column, memory) {
                Some(found) if found <= value => low = middle,
                _ => high = middle - 1,
            }
        }
        low
    }

    pub fn module_name(&self, memory: &mut impl Memory) -> String {
        self.text(MODULE, 1, 1, memory).unwrap_or_default()
    }

    /// As a backtrace has it, without the parameters of types.
    pub fn method_name(&self, row: u32, memory: &mut impl Memory) -> Option<String> {
        let mut parts = vec![self.text(METHOD, row, 1, memory)?];
        let mut class = self.last_up_to(TYPE, 5, row, memory);
        while parts.len() <= MAX_NESTING {
            let name = self.text(TYPE, class, 1, memory)?;
            parts.push(name.split('`').next().unwrap_or_default().into());
            let namespace = self.text(TYPE, class, 2, memory)?;
            let nested =
                if namespace.is_empty() { self.last_up_to(NESTED, 0, class, memory) } else { 0 };
            if self.cell(NESTED, nested, 0, memory) != Some(class) {
                parts.extend((!namespace.is_empty()).then_some(namespace));
                break;
            }
            class = self.cell(NESTED, nested, 1, memory)?;
        }
        // The body of an async method or an iterator is `MoveNext` of a class `<Name>d__1`.
        if parts[0] == "MoveNext"
            && let Some((name, _)) = parts[1].strip_prefix('<').and_then(|it| it.rsplit_once(">d"))
        {
            parts[1] = name.into();
            parts.remove(0);
        }
        parts.reverse();
        Some(parts.join("."))
    }
}
