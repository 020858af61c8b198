//! The offsets in CoreCLR's structures that differ between versions.
//!
//! Since .NET 9 a process describes some of them, in the JSON of `DotNetRuntimeContractDescriptor`. No
//! headers or debug files come with a runtime, so the rest were found in running ones. A step counts
//! only if an image leads back to its module, and a name only if an assembly has its signatures.

use perfkit_common::runtimes::Memory;

use crate::runtimes::LiveMemory;

const MAX_DESCRIPTOR: usize = 1 << 17;

#[derive(Clone, Copy)]
pub struct Offsets {
    pub module_assembly: u32,
    pub module_image: u32,
    /// In `PEImage`, after that of the flat layout.
    pub file_layout: u32,
    pub image_methods: u32,
    pub method_name: u32,
}

impl Offsets {
    pub fn of(version: u32, descriptor: Option<u64>, memory: &mut LiveMemory) -> Option<Self> {
        let known = match version {
            8 => [272, 1152, 120, 432, 24],
            9 => [280, 984, 120, 432, 32],
            10 => [216, 704, 128, 360, 32],
            _ => return None,
        };
        let described = descriptor.and_then(|at| {
            let (len, text) = (memory.field(at, 12) as u32 as usize, memory.field(at, 16));
            serde_json::from_slice::<serde_json::Value>(
                &memory.bytes(text, len.min(MAX_DESCRIPTOR))?,
            )
            .ok()
        });
        let (described, mut known) = (described.unwrap_or_default(), known.into_iter());
        let [module_assembly, module_image, file_layout, image_methods, method_name] = [
            ("Module", "PEAssembly"),
            ("Module", "ReadyToRunInfo"),
            ("PEImage", "LoadedImageLayout"),
            ("ReadyToRunInfo", "EntryPointToMethodDescMap"),
            ("DynamicMethodDesc", "MethodName"),
        ]
        .map(|(kind, field)| {
            let offset =
                described["types"][kind][field].as_u64().and_then(|it| u16::try_from(it).ok());
            offset.map(u32::from).or(known.next()).unwrap_or(0)
        });
        Some(Self { module_assembly, module_image, file_layout, image_methods, method_name })
    }
}
