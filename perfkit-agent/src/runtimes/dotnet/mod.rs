//! CoreCLR, the runtime of .NET 8 to 10.

mod assembly;
mod bounds;
mod metadata;
mod offsets;
mod pdb;

use std::num::NonZero;
use std::sync::Arc;

use assembly::Assembly;
use lru::LruCache;
use offsets::Offsets;
use perfkit_common::arch::NATIVE;
use perfkit_common::runtimes::dotnet::{
    self, FUNCTION_BYTES, HEADER_METHOD, IMAGE_FUNCTIONS, Layout,
};
use perfkit_common::runtimes::{CodeRef, Layouts, Memory, kind};

use super::code::{Function, Language};
use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;

const LANGUAGE: &Language = &Language::new("[dotnet]", "dotnet");
const VERSION_MARK: &[u8] = b"@(#)Version ";
const MAX_DATA: u64 = 1 << 20;
const MAX_ASSEMBLIES: NonZero<usize> = NonZero::new(512).unwrap();
/// The bytes of all the debug files that are kept for a process.
const MAX_PDB_BYTES: usize = 32 << 20;
/// The exception handlers that follow a precompiled method, and the buckets that a lookup tries.
const MAX_HANDLERS: u64 = 256;
const MAX_PROBES: u32 = 64;
/// Methods lie in a chunk, after its header. It starts with their class.
const CHUNK_BYTES: u64 = 24;
const CHUNK_TOKENS: u32 = 18;
const TOKEN_BITS: u32 = 12;
const CLASS_MODULE: u32 = 24;

/// What a file tells, with its own addresses.
#[derive(Clone, Copy)]
struct Build {
    version: u32,
    /// `g_dacTable`, which starts with the address of the map of sections.
    globals: u64,
    descriptor: Option<u64>,
}

struct DotNet {
    build: Build,
    offsets: Option<Offsets>,
    /// By module.
    assemblies: LruCache<u64, Assembly>,
}

pub fn recognise(binary: &Binary, _: &Wanted) -> Option<Box<dyn Runtime>> {
    let data = binary.path.contains("libcoreclr.so").then(|| binary.elf().section(".data"))??;
    let [globals, descriptor] = binary.addresses(["g_dacTable", "DotNetRuntimeContractDescriptor"]);
    let data = binary.read(data.offset, data.size.min(MAX_DATA))?;
    let text = &data[memchr::memmem::find(&data, VERSION_MARK)? + VERSION_MARK.len()..];
    let version = str::from_utf8(text.split(|&byte| byte == b'.').next()?).ok()?.parse().ok()?;
    Some(DotNet::new(Build { version, globals: globals.unwrap_or(0), descriptor }, None))
}

impl DotNet {
    fn new(build: Build, offsets: Option<Offsets>) -> Box<Self> {
        Box::new(Self { build, offsets, assemblies: LruCache::sparse(MAX_ASSEMBLIES) })
    }

    /// The module that defines a method, and the method's row in its metadata.
    fn locate(&self, method: u64, memory: &mut LiveMemory) -> (u64, u32) {
        let (first, mask) = (memory.peek(method), (1 << TOKEN_BITS) - 1);
        let chunk = method.wrapping_sub((first >> 16 & 0xff) * 8 + CHUNK_BYTES);
        let row = (memory.field(chunk, CHUNK_TOKENS) & mask) << TOKEN_BITS | first & mask;
        let class = memory.peek(chunk);
        let place = if self.build.version == 8 { module_override(class, memory) } else { None };
        (memory.field(class, place.unwrap_or(CLASS_MODULE)), row as u32)
    }

    fn assembly(&mut self, module: u64, memory: &mut LiveMemory) -> Option<&Assembly> {
        let image = assembly::Image::of(module, self.offsets.as_ref()?, memory)?;
        if self.assemblies.peek(&module).is_none_or(|it| it.image != image) {
            let room = MAX_PDB_BYTES
                .saturating_sub(self.assemblies.iter().map(|it| it.1.pdb_bytes()).sum());
            let (timeouts, assembly) = (memory.timeouts, Assembly::read(image, room, memory)?);
            (timeouts == memory.timeouts).then(|| self.assemblies.put(module, assembly))?;
        }
        self.assemblies.get(&module)
    }
}

/// In .NET 8, a generic class that is loaded into another module has its own in an optional slot.
/// Two of those are among its fields, and the rest follow its virtual methods, eight to a word.
fn module_override(class: u64, memory: &mut LiveMemory) -> Option<u32> {
    let word = memory.field(class, 8);
    let (earlier, virtuals) = ((word & 15).count_ones(), u32::from((word >> 32) as u16));
    (word & 0x10 != 0)
        .then(|| 48 + 8 * earlier + if earlier < 2 { 0 } else { virtuals.div_ceil(8) * 8 })
}

/// The method of a precompiled function. An image maps the start of each that has run, but not its handlers.
fn precompiled_method(code: CodeRef, at: &Offsets, memory: &mut LiveMemory) -> Option<u64> {
    let base = code.address.wrapping_sub(memory.peek(code.variant) & 0xffff_ffff);
    let (first, buckets) = (
        memory.field(code.owner, IMAGE_FUNCTIONS),
        memory.field(code.owner, at.image_methods + 16),
    );
    let entries =
        (0..MAX_HANDLERS).map_while(|back| code.variant.checked_sub(back * FUNCTION_BYTES));
    entries.take_while(|&entry| entry >= first).find_map(|entry| {
        look_up(buckets, base.wrapping_add(memory.peek(entry) & 0xffff_ffff), memory)
    })
}

/// In a `PtrHashMap`. A bucket has four keys and their halved values, and the first one only their count.
fn look_up(buckets: u64, key: u64, memory: &mut LiveMemory) -> Option<u64> {
    let count = Some(memory.peek(buckets) as u32).filter(|&count| count > 1)?;
    let (seed, step) = ((key >> 2) as u32, 1 + ((key >> 5) as u32).wrapping_add(1) % (count - 1));
    for probe in 0..MAX_PROBES {
        let index = seed.wrapping_add(probe.wrapping_mul(step)) % count;
        let bucket = buckets.wrapping_add((u64::from(index) + 1) * 64);
        if let Some(slot) = (0..32).step_by(8).find(|&slot| memory.field(bucket, slot) == key) {
            return Some(memory.field(bucket, 32 + slot) << 1);
        }
        // The top bit says that the bucket has overflowed.
        if memory.field(bucket, 32) >> 63 == 0 {
            break;
        }
    }
    None
}

impl Runtime for DotNet {
    fn execution(&self) -> Execution {
        Execution::Mixed
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Self::new(self.build, None)
    }

    fn attach(
        &mut self,
        memory: &mut LiveMemory,
        bias: u64,
        layouts: &mut Layouts,
    ) -> Result<(), Refusal> {
        let Build { version, globals, descriptor } = self.build;
        let offsets = Offsets::of(version, descriptor.map(|it| it.wrapping_add(bias)), memory);
        let offsets =
            offsets.filter(|_| NATIVE.knows_dotnet() && globals != 0).ok_or_else(|| {
                let known = if NATIVE.knows_dotnet() {
                    ".NET 8 to 10"
                } else {
                    "none on this architecture"
                };
                Refusal::Unsupported(format!(
                    "a .NET ({version}) shows only native frames: perfkit knows {known}"
                ))
            })?;
        let sections = memory.peek(globals.wrapping_add(bias));
        if sections == 0 {
            return Err(Refusal::Starting);
        }
        layouts.dotnet = Layout {
            sections,
            module_image: offsets.module_image,
            method_name: offsets.method_name,
        };
        self.offsets = Some(offsets);
        Ok(())
    }

    fn identify(
        &self,
        memory: &mut LiveMemory,
        layouts: &Layouts,
        code: CodeRef,
    ) -> Option<CodeRef> {
        matches!(code.kind, kind::DOTNET_COMPILED | kind::DOTNET_PRECOMPILED)
            .then(|| dotnet::identify(layouts, code.address, code.owner, code.variant, memory))
    }

    fn read(&mut self, memory: &mut LiveMemory, layouts: &Layouts, code: CodeRef) -> Option<Code> {
        let at = self.offsets?;
        let header =
            (code.kind == kind::DOTNET_COMPILED).then(|| memory.peek(code.address.wrapping_sub(8)));
        let method = match header {
            Some(header) => memory.field(header, HEADER_METHOD),
            None => precompiled_method(code, &at, memory)?,
        };
        let of = |name: String, file: String, lines| Code {
            start: code.address,
            ..Code::of_lines(
                LANGUAGE,
                Arc::new(Function { name: name.into(), file: file.into() }),
                lines,
            )
        };
        let emitted = dotnet::emitted_name(&layouts.dotnet, method, memory);
        if emitted != 0 {
            return Some(of(memory.c_string(emitted), String::new(), Vec::new()));
        }
        let ((module, row), version) = (self.locate(method, memory), self.build.version);
        let Some(assembly) = self.assembly(module, memory) else {
            // An assembly that was built in memory has no image.
            let is_emitted = assembly::is_emitted(module, &at, memory);
            return is_emitted.then(|| Code {
                may_be_published: true,
                ..of("emitted method".into(), String::new(), Vec::new())
            });
        };
        let name = assembly.method_name(row, memory)?;
        let Some((file, points)) = assembly.source_of(row) else {
            return Some(of(name, assembly.name.clone(), Vec::new()));
        };
        let bounds =
            header.and_then(|header| bounds::read(header, version, memory)).unwrap_or_default();
        let line = |il| points[points.partition_point(|it| it.0 <= il).saturating_sub(1)].1;
        let ends = bounds.iter().map(|it| it.0).chain([u32::MAX]);
        let starts = [0].into_iter().chain(bounds.iter().map(|it| it.1));
        Some(of(name, file, ends.zip(starts.map(line)).collect()))
    }
}

#[cfg(any(test, feature = "fuzz"))]
pub fn imagined(seed: u64, layouts: &mut Layouts) -> Box<dyn Runtime> {
    let version = 8 + seed as u32 % 3;
    layouts.dotnet.method_name = 24;
    DotNet::new(
        Build { version, globals: 0, descriptor: None },
        Offsets::of(version, None, &mut LiveMemory::default()),
    )
}

/// The parsers of metadata, debug files and bounds, which memory full of noise seldom reaches.
#[cfg(any(test, feature = "fuzz"))]
pub fn fuzz(data: &[u8]) {
    let mut memory = metadata::Bytes(data);
    if let Some(metadata) = metadata::Metadata::read(0, &mut memory) {
        (0..64).for_each(|row| _ = metadata.method_name(row, &mut memory));
    }
    if let Some(pdb) = pdb::Pdb::parse(data.into()) {
        (0..64).for_each(|row| _ = pdb.source_of(row));
    }
    [9, 10].into_iter().for_each(|version| _ = bounds::decode(data, version));
}
