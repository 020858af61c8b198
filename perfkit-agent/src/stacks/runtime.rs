//! Frames for the code of language runtimes.

use crate::profile::{Frame, FrameId, FrameKind, Module, Profile};
use crate::runtimes::Code;
use crate::runtimes::jit;

fn in_module(name: &str, profile: &mut Profile) -> Frame {
    let path = profile.text(name);
    let module = profile.modules.intern(Module { path, ..Module::default() });
    Frame { module, kind: FrameKind::Jit, ..Frame::default() }
}

/// The frames at an offset, outermost first. Code that could not be read has one without a name.
pub fn runtime_frames(code: Option<&Code>, offset: u32, profile: &mut Profile) -> Vec<FrameId> {
    let Some(code) = code else {
        return vec![profile.frames.intern(Frame { kind: FrameKind::Jit, ..Frame::default() })];
    };
    let address = if code.start == 0 { 0 } else { code.start.wrapping_add(offset.into()) };
    let mut frames = Vec::from_iter(code.scopes_at(offset).map(|scope| {
        let (function, file) =
            (profile.text(&scope.function.name), profile.text(&scope.function.file));
        let module = if file.is_empty() { code.language.module } else { &scope.function.file };
        let place = Frame { address, ..in_module(module, profile) };
        profile.frame_types.insert(place.module, code.language.frame_type);
        let inlined = scope.caller.is_some();
        let line = if code.language.counts_lines { offset } else { scope.line };
        profile.frames.intern(Frame { function, file, line, inlined, ..place })
    }));
    frames.reverse();
    frames
}

/// The frame at an address whose name the process has published.
pub fn published_frame(name: &str, distance: u64, address: u64, profile: &mut Profile) -> FrameId {
    let (function, function_offset) = (profile.text(name), distance as u32);
    let frame = Frame { function, function_offset, address, ..in_module(jit::MODULE, profile) };
    profile.frames.intern(frame)
}
