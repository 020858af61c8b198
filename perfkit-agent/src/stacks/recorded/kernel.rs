//! Names for the addresses of a recorded kernel, from the running one where that is the same.

use std::path::Path;
use std::rc::Rc;

use crate::binaries::mappings::{KERNEL, MappedFile, Mappings, Region};
use crate::binaries::symbols::Symbolizer;
use crate::processes::{RecordedFiles, same_id};
use crate::profile::{Frame, FrameId, FrameKind, Map, Module, Profile};

#[derive(Default)]
pub struct RecordedKernel {
    pub mappings: Mappings,
    /// Its own code, whose offset is the address of `_text`.
    core: Option<Region>,
    /// The function in each piece of generated code, by its start.
    generated: Map<u64, String>,
    /// By address, in the profile that is in use.
    pub frames: Map<u64, FrameId>,
    /// Once known: if the running kernel is the recorded one, how far it has moved since.
    shift: Option<Option<u64>>,
}

impl RecordedKernel {
    /// Generated code comes with its function.
    pub fn map(&mut self, region: Region, function: Option<String>) {
        match function {
            Some(function) if region.file.is_some() => {
                _ = self.generated.insert(region.start, function)
            }
            _ if region.file.as_ref().is_some_and(is_core) => self.core = Some(region.clone()),
            _ => _ = self.generated.remove(&region.start),
        }
        self.mappings.insert(region);
        self.frames = Map::default();
    }

    pub fn frame(
        &mut self,
        address: u64,
        (files, symbolizer): (&mut RecordedFiles, &mut Symbolizer),
        profile: &mut Profile,
    ) -> FrameId {
        if let Some(&known) = self.frames.get(&address) {
            return known;
        }
        let mut frame = Frame { address, kind: FrameKind::Kernel, ..Frame::default() };
        let Some(Region { start, end, file: Some(file), .. }) =
            self.mappings.find(address).cloned()
        else {
            return profile.frames.intern(frame);
        };
        let id = files.build_id(&file).to_vec();
        let (path, build_id) = (profile.text(&module_path(&file)), profile.text(&hex::encode(&id)));
        frame.module = profile.modules.intern(Module { path, build_id, start, end });
        if let Some(function) = self.generated.get(&start) {
            frame.function = profile.text(function);
            frame.function_offset = (address - start) as u32;
        } else if let Some(shift) = self.shift(files, symbolizer, profile) {
            let shift = if is_core(&file) { shift } else { 0 };
            let found = symbolizer.kernel(address.wrapping_add(shift), profile);
            let found = profile.frames[found];
            let now = profile.modules[found.module];
            let id_now = hex::decode(&*profile.texts[now.build_id]).unwrap_or_default();
            // A module must be the same one, and still where it was.
            let same = now.start == start && (id.is_empty() || same_id(&id, &id_now));
            if now.path == path && (is_core(&file) || same) {
                (frame.function, frame.function_offset) = (found.function, found.function_offset);
            }
        }
        *self.frames.entry(address).or_insert(profile.frames.intern(frame))
    }

    fn shift(
        &mut self,
        files: &mut RecordedFiles,
        symbolizer: &mut Symbolizer,
        profile: &mut Profile,
    ) -> Option<u64> {
        *self.shift.get_or_insert_with(|| {
            let shift =
                self.core.as_ref().and_then(|core| compare(core, files, symbolizer, profile));
            files.unusable.extend(shift.is_none().then(|| "the kernel".into()));
            shift
        })
    }
}

fn is_core(file: &Rc<MappedFile>) -> bool {
    *file.path == *KERNEL.as_bytes()
}

fn compare(
    core: &Region,
    files: &RecordedFiles,
    symbolizer: &mut Symbolizer,
    profile: &mut Profile,
) -> Option<u64> {
    // It is 0 if the addresses were hidden from perf.
    let text = Some(core.offset).filter(|&text| text != 0)?;
    let (id, same_release) = (files.build_id(core.file.as_ref()?), files.is_running_release);
    let may_be = match id {
        // Reading the kernel's symbols for every input would take nearly all of the time.
        _ if cfg!(feature = "fuzz") => false,
        [] => same_release != Some(false),
        id => same_id(id, &hex::decode(symbolizer.kernel_build_id()).ok()?),
    };
    let running = may_be.then(|| symbolizer.kernel_module(profile))??;
    let running = profile.modules[running];
    // With no build id, it has to lie at the same addresses, which each boot draws anew.
    let unmoved = running.start == text && (same_release.is_some() || running.end == core.end);
    (running.start != 0 && (!id.is_empty() || unmoved)).then(|| running.start.wrapping_sub(text))
}

/// `[name]` for the file of a kernel module.
fn module_path(file: &MappedFile) -> String {
    let path = String::from_utf8_lossy(&file.path);
    let name = Path::new(&*path).file_name().and_then(|name| name.to_str());
    match name.and_then(|name| name.rsplit_once(".ko")) {
        Some((name, _)) => format!("[{}]", name.replace('-', "_")),
        None => path.into(),
    }
}
