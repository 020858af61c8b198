//! Ruby's strings, arrays, symbols and the names of its classes.

use perfkit_common::runtimes::ruby::Offsets;
use perfkit_common::runtimes::{Extent, Memory};

use crate::runtimes::LiveMemory;

const MAX_STRING: u64 = 1024;
const MAX_VARIABLES: u64 = 256;
/// How much is searched of the file's data, of what may be tables there, and of `rb_vm_t`.
const MAX_DATA: u64 = 256 << 10;
const MAX_TABLES: usize = 256;
const MACHINE_BYTES: u32 = 4096;

/// In the flags that an object starts with.
const TYPE: u64 = 0x1f;
const CLASS: u64 = 2;
const MODULE: u64 = 3;
const STRING: u64 = 5;
const ARRAY: u64 = 7;
/// Set if an array's items are in the object, or if a string's bytes are not.
const PLACEMENT: u64 = 1 << 13;
/// An operator is its own id. Any other id has its number above this many bits.
const FIRST_SHIFTED_ID: u64 = 0x200;
const ID_SHIFT: u32 = 4;
const IDS_IN_A_PART: u64 = 512;
/// In 3.2, the size of `rb_shape_t`, and its name, its count of variables, its type and its parent.
const SHAPE_BYTES: u64 = 32;
const SHAPE: [u32; 4] = [8, 16, 24, 28];
const SHAPE_OF_VARIABLE: u8 = 1;

pub struct Objects {
    /// As 304 for 3.4.
    version: u32,
    at: Offsets,
    /// The address of `ruby_global_symbols.ids`.
    ids: u64,
    /// In 3.2, that of the list of all shapes.
    shapes: u64,
}

impl Objects {
    /// Neither table has a symbol in a stripped file, so each is found by what it holds.
    pub fn find(
        version: u32,
        at: Offsets,
        data: Extent,
        machine: u64,
        memory: &mut LiveMemory,
    ) -> Option<Self> {
        let mut found = Self { version, at, ids: 0, shapes: 0 };
        // The table starts with the last id, and has the ids two words on.
        let places =
            (0..data.len.min(MAX_DATA)).step_by(8).map(|it| data.start.wrapping_add(it) & !7);
        let places = places.filter(|&it| {
            (0x100..1 << 28).contains(&memory.peek(it)) && memory.field(it, 16) >= 1 << 16
        });
        Vec::from_iter(places.take(MAX_TABLES)).into_iter().find(|&table| {
            found.ids = table.wrapping_add(16);
            ["!", "+"]
                .iter()
                .all(|it| found.symbol(it.as_bytes()[0].into(), memory).as_deref() == Some(it))
        })?;
        if version == 302 {
            // The list is followed by its root, which is its first shape and has no parent.
            found.shapes = (0..MACHINE_BYTES).step_by(8).find_map(|at| {
                let list = memory.field(machine, at);
                let is_it = list == memory.field(machine, at + 8)
                    && memory.field(list, SHAPE[3]) as u32 == u32::MAX;
                is_it.then_some(list)
            })?;
        }
        Some(found)
    }

    #[cfg(any(test, feature = "fuzz"))]
    pub fn imagined(version: u32, at: Offsets, place: u64) -> Self {
        Self { version, at, ids: place, shapes: place }
    }

    /// Whether the first line of an instruction sequence is a Ruby integer.
    pub fn has_tagged_lines(&self) -> bool {
        self.version == 301
    }

    pub fn string(&self, object: u64, memory: &mut LiveMemory) -> Option<String> {
        let flags = Some(memory.peek(object)).filter(|flags| flags & TYPE == STRING)?;
        let (start, len) = match (flags & PLACEMENT == 0, self.version) {
            (true, 301) => (object.wrapping_add(16), flags >> 14 & 31),
            (true, _) => (object.wrapping_add(24), memory.field(object, 16)),
            (false, _) => (memory.field(object, 24), memory.field(object, 16)),
        };
        Some(String::from_utf8_lossy(&memory.bytes(start, len.min(MAX_STRING) as usize)?).into())
    }

    /// A file's real path or, if it has none, the one that it was given.
    pub fn path(&self, object: u64, memory: &mut LiveMemory) -> Option<String> {
        let paths = [Some(object), item(object, 1, memory), item(object, 0, memory)];
        paths.into_iter().find_map(|it| self.string(it?, memory))
    }

    pub fn symbol(&self, id: u64, memory: &mut LiveMemory) -> Option<String> {
        let number = if id < FIRST_SHIFTED_ID { id } else { id >> ID_SHIFT };
        let part = item(memory.peek(self.ids), number / IDS_IN_A_PART, memory)?;
        self.string(item(part, number % IDS_IN_A_PART * 2, memory)?, memory)
    }

    /// What stands before the name of a method of this class: `Cart#`, or `Cart.` for its singleton.
    pub fn qualifier(&self, class: u64, memory: &mut LiveMemory) -> Option<String> {
        let singleton = if self.version < 304 { 1 << 12 } else { 1 << 13 };
        if memory.peek(class) & (TYPE | singleton) != CLASS | singleton {
            return Some(self.class_path(class, memory)? + "#");
        }
        let attached = self.part(class, self.at.class_attached, "__attached__", memory)?;
        Some(self.class_path(attached, memory)? + ".")
    }

    /// `None` unless a constant leads to it.
    pub fn class_path(&self, class: u64, memory: &mut LiveMemory) -> Option<String> {
        [CLASS, MODULE].contains(&(memory.peek(class) & TYPE)).then_some(())?;
        let path = self.part(class, self.at.class_path, "__classpath__", memory)?;
        self.string(path, memory).filter(|path| !path.starts_with('#'))
    }

    /// A field of a class or, where it has no such field, the hidden variable of this name.
    fn part(&self, class: u64, field: u32, name: &str, memory: &mut LiveMemory) -> Option<u64> {
        let variables = match self.version {
            301 => tabled_variables(class, memory),
            302 => self.shaped_variables(class, memory),
            _ => return Some(memory.field(class, field)),
        };
        variables
            .into_iter()
            .find(|it| self.symbol(it.0, memory).as_deref() == Some(name))
            .map(|it| it.1)
    }

    /// Each id with its value, oldest first. The values follow the class, and its shape has the ids.
    fn shaped_variables(&self, class: u64, memory: &mut LiveMemory) -> Vec<(u64, u64)> {
        let (values, mut shape, mut found) =
            (memory.field(class, 32), (memory.peek(class) >> 32) as u32, Vec::new());
        for _ in 0..MAX_VARIABLES {
            let place = self.shapes.wrapping_add(u64::from(shape) * SHAPE_BYTES);
            let [id, count, kind, parent] = SHAPE.map(|it| memory.field(place, it));
            if kind as u8 == SHAPE_OF_VARIABLE {
                found.push((
                    id,
                    memory.field(values, (count as u32).wrapping_sub(1).wrapping_mul(8)),
                ));
            }
            shape = parent as u32;
            if shape == u32::MAX {
                break;
            }
        }
        found.reverse();
        found
    }
}

/// The same from the `st_table` in its `rb_classext_t`, whose entries are a hash, a key and a value.
fn tabled_variables(class: u64, memory: &mut LiveMemory) -> Vec<(u64, u64)> {
    let extension = memory.field(class, 24);
    let table = memory.field(extension, 8);
    let [first, end, entries] = [32, 40, 48].map(|it| memory.field(table, it));
    let entries = (first..end)
        .take(MAX_VARIABLES as usize)
        .map(|it| entries.wrapping_add(it.wrapping_mul(24)));
    entries.map(|entry| (memory.field(entry, 8), memory.field(entry, 16))).collect()
}

fn item(array: u64, index: u64, memory: &mut LiveMemory) -> Option<u64> {
    let flags = Some(memory.peek(array)).filter(|flags| flags & TYPE == ARRAY)?;
    let (items, len) = match flags & PLACEMENT {
        0 => (memory.field(array, 32), memory.field(array, 16)),
        _ => (array.wrapping_add(16), flags >> 15 & 0x7f),
    };
    (index < len).then(|| memory.peek(items.wrapping_add(index.wrapping_mul(8))))
}
