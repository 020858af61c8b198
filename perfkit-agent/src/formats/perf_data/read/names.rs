//! Turns recorded addresses into named frames.

use std::path::Path;
use std::rc::Rc;

use super::super::record::KERNEL;
use super::binaries::{Binaries, build_id, same_id};
use super::description::Description;
use super::tasks::{Image, Space, Tasks, locate};
use crate::binaries::mappings::is_shared_memory;
use crate::binaries::symbols::Symbolizer;
use crate::profile::{Frame, FrameId, FrameKind, Map, Module, Profile};
use crate::runtimes::jit::{Lookup, RecordedJit, TimeRange};
use crate::stacks::published_frame;

/// The most processes whose published names are kept at once.
const MAX_PUBLISHERS: usize = 1024;

pub struct Names {
    pub binaries: Binaries,
    symbolizer: Symbolizer,
    /// By the index of the image and the offset in it.
    frames: Map<(usize, u64), Box<[FrameId]>>,
    /// Once known: if the running kernel is the recorded one, how far it has moved since.
    kernel_shift: Option<Option<u64>>,
    /// By the process and its jitdump.
    published: Map<(u32, Option<Rc<str>>), RecordedJit>,
    /// The first process whose compiled code had no name, and the first that had reused an address.
    unnamed_jit: Option<u32>,
    reused_jit: Option<u32>,
}

/// What is known of the recording at a sample.
#[derive(Clone, Copy)]
pub struct Recording<'a> {
    pub tasks: &'a Tasks,
    pub description: &'a Description,
    /// When it was taken, on the clock of jitdumps.
    pub time: TimeRange,
}

fn module(path: &str, id: &[u8], profile: &mut Profile) -> Module {
    let (path, build_id) = (profile.text(path), profile.text(&hex::encode(id)));
    Module { path, build_id, ..Module::default() }
}

impl Names {
    pub fn new(binaries: Binaries) -> Self {
        Self {
            binaries,
            // A fuzzer has no worker process to read DWARF in.
            symbolizer: Symbolizer::new(!cfg!(feature = "fuzz")),
            frames: Map::default(),
            kernel_shift: None,
            published: Map::default(),
            unnamed_jit: None,
            reused_jit: None,
        }
    }

    /// Says what has no names, and why.
    pub fn warn(&self) {
        self.binaries.warn();
        if let Some(pid) = self.unnamed_jit {
            log::warn!(
                "some JIT code has no names: /tmp/perf-{pid}.map is missing here or does not list \
                 it; have the runtime write that file, and keep it with the recording"
            );
        }
        if let Some(pid) = self.reused_jit {
            log::warn!(
                "some JIT code has no names: process {pid} put several functions at its address; \
                 have the runtime write a jitdump, which has times, and use `perf record -k mono`"
            );
        }
    }

    /// Forgets the ids of the profile that was in use.
    pub fn restart(&mut self) {
        self.frames.clear();
    }

    /// Pushes the frames at an address in user space, outermost first.
    pub fn user(
        &mut self,
        Recording { tasks, description, time }: Recording,
        (space, address): (&Space, u64),
        profile: &mut Profile,
        out: &mut Vec<FrameId>,
    ) {
        let found = locate(space, address);
        let is_compiled = match found {
            Some((index, _)) => is_shared_memory(tasks.images[index].path.as_bytes()),
            None => space.mappings.find(address).is_some(),
        };
        if is_compiled && let Some((name, distance)) = self.published(space, address, time) {
            return out.push(published_frame(&name, distance, address, profile));
        }
        let Some((index, region)) = found else {
            return out.push(profile.frames.intern(Frame { address, ..Frame::default() }));
        };
        let (image, address) = (&tasks.images[index], region.offset_of(address));
        out.extend_from_slice(self.frames.entry((index, address)).or_insert_with(|| {
            let mut frames = Vec::new();
            if let Some(binary) = self.binaries.get(index, image, description) {
                self.symbolizer.user(&binary, address, profile, &mut frames);
            } else {
                let module = module(&image.path, build_id(image, description), profile);
                let module = profile.modules.intern(module);
                frames.push(profile.frames.intern(Frame { module, address, ..Frame::default() }));
            }
            frames.into()
        }));
    }

    fn published(&mut self, space: &Space, address: u64, time: TimeRange) -> Option<(String, u64)> {
        if self.published.len() > MAX_PUBLISHERS {
            self.published.clear();
        }
        let pid = space.publisher?;
        let read = || RecordedJit::of(pid, space.jitdump.as_deref().map(Path::new));
        let jit = self.published.entry((pid, space.jitdump.clone())).or_insert_with(read);
        match jit.name(address, time) {
            Lookup::Named(name, distance) => return Some((name, distance)),
            Lookup::Unnamed => self.unnamed_jit.get_or_insert(pid),
            Lookup::Reused => self.reused_jit.get_or_insert(pid),
        };
        None
    }

    pub fn kernel(&mut self, recording: Recording, address: u64, profile: &mut Profile) -> FrameId {
        let mut frame = Frame { address, kind: FrameKind::Kernel, ..Frame::default() };
        let Some((index, region)) = locate(&recording.tasks.kernel, address) else {
            return profile.frames.intern(frame);
        };
        if let Some(known) = self.frames.get(&(index, address)) {
            return known[0];
        }
        let image = &recording.tasks.images[index];
        let id = build_id(image, recording.description);
        let home = module(&kernel_path(image), id, profile);
        frame.module =
            profile.modules.intern(Module { start: region.start, end: region.end, ..home });
        if let Some(function) = &image.function {
            frame.function = profile.text(function);
            frame.function_offset = (address - region.start) as u32;
        } else if let Some(shift) = self.kernel_shift(recording, profile) {
            let shift = if image.path == KERNEL { shift } else { 0 };
            let found = self.symbolizer.kernel(address.wrapping_add(shift), profile);
            let found = profile.frames[found];
            let now = profile.modules[found.module];
            let id_now = hex::decode(&*profile.texts[now.build_id]).unwrap_or_default();
            // A module must be the same one, and still where it was.
            let same = now.start == region.start && (id.is_empty() || same_id(id, &id_now));
            if now.path == home.path && (image.path == KERNEL || same) {
                (frame.function, frame.function_offset) = (found.function, found.function_offset);
            }
        }
        let frame = profile.frames.intern(frame);
        self.frames.insert((index, address), [frame].into());
        frame
    }

    fn kernel_shift(&mut self, recording: Recording, profile: &mut Profile) -> Option<u64> {
        if self.kernel_shift.is_none() {
            let shift = self.compare_kernels(recording, profile);
            if shift.is_none() {
                self.binaries.note_unusable("the kernel");
            }
            self.kernel_shift = Some(shift);
        }
        self.kernel_shift.flatten()
    }

    fn compare_kernels(&mut self, recording: Recording, profile: &mut Profile) -> Option<u64> {
        let Recording { tasks, description, .. } = recording;
        // It is 0 if the addresses were hidden from perf.
        let (text, end) = tasks.kernel_text.filter(|&(text, _)| text != 0)?;
        let is_kernel = |image: &&Image| image.path == KERNEL && image.function.is_none();
        let id =
            build_id(tasks.images.iter().map(|(_, image)| image).find(is_kernel)?, description);
        let same_release = description.is_of_running_release();
        let may_be = match id {
            // Reading the kernel's symbols for every input would take nearly all of the time.
            _ if cfg!(feature = "fuzz") => false,
            [] => same_release != Some(false),
            id => same_id(id, &hex::decode(self.symbolizer.kernel_build_id()).ok()?),
        };
        let running = may_be.then(|| self.symbolizer.kernel_module(profile))??;
        let running = profile.modules[running];
        // With no build id, it has to lie at the same addresses, which each boot draws anew.
        let unmoved = running.start == text && (same_release.is_some() || running.end == end);
        (running.start != 0 && (!id.is_empty() || unmoved))
            .then(|| running.start.wrapping_sub(text))
    }
}

/// `[name]` for the file of a kernel module.
fn kernel_path(image: &Image) -> String {
    let file = Path::new(&image.path).file_name().and_then(|name| name.to_str());
    match file.and_then(|name| name.rsplit_once(".ko")) {
        Some((name, _)) => format!("[{}]", name.replace('-', "_")),
        None => image.path.clone(),
    }
}
