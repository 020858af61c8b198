//! Small profiles for tests, written as folded stacks.

use super::{Event, Frame, FrameKind, Loss, Module, Pid, Profile, Sample, Thread, Tid};

/// Makes one `cpu-clock` sample, with a period of 1000 for each count, of each `comm;root;…;leaf`.
///
/// A name takes `_[k]`, `_[j]` or `_[i]` for its kind. `?` has no symbol, and `[name]` is a marker.
pub fn example(rows: &[(&str, u64)]) -> Profile {
    let mut profile = Profile::default();
    let name = profile.text("cpu-clock");
    let event = profile.events.intern(Event { name, ..Event::default() });
    for &(row, count) in rows {
        let mut names = row.split(';');
        let name = profile.text(names.next().unwrap());
        let (pid, tid) = (Some(Pid(70)), Some(Tid(71)));
        let thread = Thread { pid, tid, name, process: name, ..Thread::default() };
        let thread = profile.threads.intern(thread);
        let mut address = 0;
        let mut frames = Vec::new();
        for name in names {
            address += if name.ends_with("_[i]") { 0 } else { 0x100 };
            let frame = frame(&mut profile, name, address);
            frames.push(profile.frames.intern(frame));
        }
        let (stack, period) = (profile.stack(&frames), count.saturating_mul(1000));
        profile.samples.push(Sample { thread, event, stack, count, period, ..Sample::default() });
    }
    profile
}

fn frame(profile: &mut Profile, name: &str, address: u64) -> Frame {
    let (name, suffix) = name.rsplit_once("_[").unwrap_or((name, ""));
    let function = profile.text(if name == "?" { "" } else { name });
    let (kind, path, build_id, start) = match suffix {
        _ if name.starts_with('[') => {
            return Frame { function, kind: FrameKind::Marker, ..Frame::default() };
        }
        "k]" => (FrameKind::Kernel, "[kernel.kallsyms]", "c0de", 0xffff_ffff_8100_0000),
        "j]" => (FrameKind::Jit, "", "", 0),
        _ => (FrameKind::Native, "/bin/app", "b11d", 0),
    };
    let (path, build_id) = (profile.text(path), profile.text(build_id));
    let module = profile.modules.intern(Module { path, build_id, start, end: 0 });
    let (address, inlined) = (start + address, suffix == "i]");
    Frame { function, module, address, function_offset: 0x1a, kind, inlined, ..Frame::default() }
}

impl Profile {
    pub fn with_loss(mut self, reason: &str, count: u64) -> Self {
        let reason = self.text(reason);
        self.losses.push(Loss { reason, count });
        self
    }
}
