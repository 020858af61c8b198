//! The tables that all profiles of a request share. Each holds a value once.

use super::proto::{self, AnyValue};
use crate::profile::{FrameId, FrameKind, ModuleId, Profile, StackId, Table, is_kernel_address};

pub struct Dictionary {
    strings: Table<usize, Box<str>>,
    mappings: Table<usize, proto::Mapping>,
    locations: Table<usize, proto::Location>,
    functions: Table<usize, proto::Function>,
    attributes: Table<usize, proto::Attribute>,
    stacks: Table<usize, proto::Stack>,
}

impl Dictionary {
    pub fn new() -> Self {
        fn table<T: Default + Eq + std::hash::Hash>() -> Table<usize, T> {
            let mut table = Table::default();
            table.intern(T::default());
            table
        }
        Self {
            strings: table(),
            mappings: table(),
            locations: table(),
            functions: table(),
            attributes: table(),
            stacks: table(),
        }
    }

    pub fn text(&mut self, text: &str) -> i32 {
        self.strings.intern_ref(text) as i32
    }

    pub fn attribute(&mut self, key: &str, value: AnyValue) -> i32 {
        let key = self.text(key);
        self.attributes.intern(proto::Attribute { key, value: Some(value) }) as i32
    }

    /// The index of each of a profile's stacks, in the order of their ids.
    pub fn stacks(&mut self, profile: &Profile) -> Vec<i32> {
        let mut known = crate::profile::Map::default();
        let stacks = profile.stacks.iter().map(|(_, frames): (StackId, _)| {
            let groups = frames.chunk_by(|_, &callee| profile.frames[callee].inlined).rev();
            let locate = |it| *known.entry(it).or_insert_with(|| self.location(profile, it));
            let locations = groups.map(locate).collect();
            self.stacks.intern(proto::Stack { locations }) as i32
        });
        stacks.collect()
    }

    /// `frames` is a function and then those that were inlined into it at one address.
    fn location(&mut self, profile: &Profile, frames: &[FrameId]) -> i32 {
        let lines = frames.iter().rev().map(|&id| {
            let frame = &profile.frames[id];
            let name = self.text(&profile.frame_name(id));
            let filename = self.text(&profile.texts[frame.file]);
            let function = self.functions.intern(proto::Function { name, filename }) as i32;
            proto::Line { function, line: frame.line.into() }
        });
        let (lines, frame) = (lines.collect(), &profile.frames[frames[0]]);
        let mapping = self.mapping(profile, frame.module);
        let address = profile.public_address(frame);
        let kind = match frame.kind {
            FrameKind::Kernel => "kernel",
            _ => profile.frame_types.get(&frame.module).unwrap_or(&"native"),
        };
        let attributes = vec![self.attribute("profile.frame.type", kind.into())];
        self.locations.intern(proto::Location { mapping, address, lines, attributes }) as i32
    }

    /// A frame's address is an offset in its file, as if each file were mapped whole at 0.
    fn mapping(&mut self, profile: &Profile, id: ModuleId) -> i32 {
        if id == ModuleId::default() {
            return 0;
        }
        let module = &profile.modules[id];
        let build_id = Some(&*profile.texts[module.build_id]).filter(|id| !id.is_empty());
        let build_id =
            build_id.map(|id| self.attribute("process.executable.build_id.gnu", id.into()));
        // The kernel's frames are offsets too, which hides where it was loaded.
        let base = if is_kernel_address(module.start) { module.start } else { 0 };
        let limit = module.end.saturating_sub(base);
        let mapping = proto::Mapping {
            memory_start: module.start - base,
            memory_limit: if limit == 0 || is_kernel_address(limit) { u64::MAX } else { limit },
            file_offset: module.start - base,
            filename: self.text(&profile.texts[module.path]),
            attributes: Vec::from_iter(build_id),
        };
        self.mappings.intern(mapping) as i32
    }

    pub fn finish(self) -> proto::Dictionary {
        fn values<T: Clone + Eq + std::hash::Hash>(table: Table<usize, T>) -> Vec<T> {
            table.iter().map(|(_, value)| value.clone()).collect()
        }
        proto::Dictionary {
            strings: self.strings.iter().map(|(_, text)| text.to_string()).collect(),
            mappings: values(self.mappings),
            locations: values(self.locations),
            functions: values(self.functions),
            links: vec![proto::Link {}],
            attributes: values(self.attributes),
            stacks: values(self.stacks),
        }
    }
}

impl From<&str> for AnyValue {
    fn from(text: &str) -> Self {
        Self { text: Some(text.into()), ..Self::default() }
    }
}

impl From<u32> for AnyValue {
    fn from(number: u32) -> Self {
        Self { number: Some(number.into()), ..Self::default() }
    }
}
