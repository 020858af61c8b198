//! Gathers lines into samples. Most lines are frames that were seen before, and cost one look-up.

use std::mem::take;

use anyhow::{Context, Result};

use super::extras::{ends_chain, is_listing, without_extras};
use super::frame::{FrameText, hex, source_line};
use super::header::Header;
use super::waits::{self, Scale};
use crate::formats::batches::{Each, check_depth, is_full};
use crate::formats::lines::Lines;
use crate::profile::{
    Event, Frame, FrameId, Loss, Map, Pid, Profile, Sample, TRUNCATED, Thread, Tid,
};

/// Whether a line speaks for this format.
pub fn is_typical(line: &str) -> bool {
    let header = Header::parse(line);
    let is_padded = line.starts_with([' ', '\t']) || header.rest.starts_with("  ");
    let is_frame = line.starts_with('\t') && starts_with_address(line);
    let is_folded = line.contains(';') && line.ends_with(|it: char| it.is_ascii_digit());
    is_frame
        || header.time.is_some()
        || (header.is_sure && !is_folded)
        || (is_padded && header.place().is_some())
        || is_bare_header(line, &header)
}

fn starts_with_address(line: &str) -> bool {
    line.split_ascii_whitespace().next().and_then(hex).is_some()
}

/// A sample of a layout with neither time nor IP. perf ends each of those fields with a space.
fn is_bare_header(line: &str, header: &Header<'_>) -> bool {
    let is_padded_comm = line.len() == 17 && line.starts_with(' ');
    let has_field =
        header.tid.or(header.cpu).is_some() || !header.event.is_empty() || header.period > 0;
    line.ends_with(' ') && !line.contains(';') && (has_field || is_padded_comm)
}

pub fn read(lines: &mut Lines<'_>, each: Each<'_>) -> Result<()> {
    let mut reader = Reader::default();
    while lines.advance()? {
        match reader.known_frames.get(lines.line()) {
            Some(&frame) if reader.takes_frames() => reader.frames.push(frame),
            _ => reader.line(lines, each)?,
        }
        check_depth(reader.frames.len()).with_context(|| format!("line {}", lines.number))?;
    }
    reader.close(lines, each)?;
    lines.warn_of_skipped("part of a sample");
    reader.hand_over(each)
}

/// The sample whose lines are being read.
#[derive(Default)]
struct Open {
    sample: Sample,
    is_sure: bool,
    /// The IP on its first line, which a call chain overrides.
    ip: Option<FrameId>,
    /// Its first line and that line's number, if only a call chain would make it a sample.
    doubt: Option<(u64, String)>,
    /// It is a side-band record, such as `--show-mmap-events` prints.
    is_record: bool,
}

#[derive(Default)]
struct Reader {
    batch: Profile,
    known_frames: Map<Box<[u8]>, FrameId>,
    /// The size of what `batch` and `known_frames` hold.
    bytes: usize,
    open: Option<Open>,
    /// Leaf first.
    frames: Vec<FrameId>,
    /// The comm of each process's main thread.
    processes: Map<u32, String>,
    scale: Scale,
    has_sure_headers: bool,
    has_modules: bool,
    has_inlined: bool,
}

impl Reader {
    fn takes_frames(&self) -> bool {
        self.open.as_ref().is_some_and(|open| open.ip.is_none())
    }

    fn line(&mut self, lines: &mut Lines<'_>, each: Each<'_>) -> Result<()> {
        if lines.line().trim_ascii().is_empty() {
            return self.close(lines, each);
        }
        let line = &String::from_utf8_lossy(lines.line()).into_owned();
        if lines.is_unfinished && self.is_cut_frame(line) {
            log::warn!(
                "{} is cut off inside its last sample, at line {}",
                lines.name,
                lines.number
            );
            let marker = self.batch.marker(TRUNCATED);
            self.frames.push(marker);
            return Ok(());
        }
        if !self.frames.is_empty() && ends_chain(line) {
            return self.close(lines, each);
        }
        if self.frames.is_empty() && is_listing(line) {
            return Ok(());
        }
        if let Some(scale) = Scale::parse(line) {
            self.scale = scale;
            return Ok(());
        }
        let header = Header::parse(line);
        let is_indented = line.starts_with('\t');
        let is_sure = header.is_sure && !(is_indented && starts_with_address(line));
        if line.starts_with('#') && (line.starts_with("# ") || line == "#") {
            // A comm has at most 15 bytes.
            if header.time.is_none() || header.comm.len() > 15 {
                return Ok(());
            }
        }
        if is_sure {
            self.has_sure_headers = true;
            return self.start(&header, None, lines, each);
        }
        if self.annotation(line) || line.starts_with("PERF_RECORD_") {
            return Ok(());
        }
        let in_sure_sample = self.open.as_ref().is_some_and(|open| open.is_sure);
        let is_unindented_frame =
            in_sure_sample && self.takes_frames() && starts_with_address(line);
        let place = FrameText::parse(line).filter(|place| {
            is_indented
                || (is_unindented_frame && (line.starts_with(' ') || place.module.is_some()))
        });
        match place {
            Some(place) if self.open.is_some() || !self.has_sure_headers => {
                if self.open.is_none() {
                    self.start(&Header::default(), None, lines, each)?;
                }
                self.open.iter_mut().for_each(|open| open.ip = None);
                self.has_modules |= place.module.is_some();
                self.has_inlined |= place.module == Some("inlined");
                let frame = place.intern(&mut self.batch);
                self.bytes += line.len();
                self.known_frames.insert(lines.line().into(), frame);
                self.frames.push(frame);
            }
            _ if is_indented
                || (in_sure_sample && self.takes_frames())
                || !self.frames.is_empty() =>
            {
                lines.skip(lines.number, line);
            }
            _ => {
                let is_sample = (line.starts_with(' ') && header.place().is_some())
                    || (!self.has_sure_headers
                        && (header.place().is_some() || is_bare_header(line, &header)));
                let doubt = (!is_sample).then(|| (lines.number, line.clone()));
                self.start(&header, doubt, lines, each)?;
            }
        }
        Ok(())
    }

    fn is_cut_frame(&self, line: &str) -> bool {
        self.takes_frames()
            && self.has_modules
            && line.starts_with('\t')
            && !line.trim_end().ends_with(')')
    }

    /// Takes a line that adds to the one above it: a source line, source code or registers.
    fn annotation(&mut self, line: &str) -> bool {
        let is_code =
            line.strip_prefix('|').is_some_and(|it| it.starts_with(|it: char| it.is_ascii_digit()));
        let Some(open) = &mut self.open else { return is_code };
        let source = source_line(without_extras(line));
        if let (Some(id), Some((file, line, inlined))) =
            (self.frames.last_mut().or(open.ip.as_mut()), source)
        {
            let (frame, file) = (self.batch.frames[*id], self.batch.text(file));
            let inlined = inlined || frame.inlined;
            *id = self.batch.frames.intern(Frame { file, line, inlined, ..frame });
            return true;
        }
        let follows_chain = !self.frames.is_empty() && line.starts_with(' ');
        let is_branches = line.contains("/0x") || !line.trim().contains(' ') && self.has_modules;
        is_code || without_extras(line).is_empty() || (follows_chain && is_branches)
    }

    fn start(
        &mut self,
        header: &Header<'_>,
        doubt: Option<(u64, String)>,
        lines: &mut Lines<'_>,
        each: Each<'_>,
    ) -> Result<()> {
        self.close(lines, each)?;
        let rest = header.rest.trim();
        let lost = rest.strip_prefix("PERF_RECORD_LOST lost ").and_then(|it| it.parse().ok());
        if let Some(count) = lost {
            let reason = self.batch.text("perf's buffer was full");
            self.batch.losses.push(Loss { reason, count });
        }
        if rest.starts_with("PERF_RECORD_") || header.event == "metric" {
            self.open = Some(Open { is_record: true, ..Open::default() });
            return Ok(());
        }
        let wait = waits::state_of(header.event);
        let event = if wait.is_some() { &self.scale.event } else { header.event };
        let name = self.batch.text(if event == "unknown" { "" } else { event });
        let sample = Sample {
            time: header.time,
            state: wait.unwrap_or_default(),
            cpu: header.cpu,
            thread: {
                let thread = self.thread(header);
                self.batch.threads.intern(thread)
            },
            event: self.batch.events.intern(Event { name, ..Event::default() }),
            count: wait.map_or(1, |_| self.scale.count(header.period)),
            period: header.period,
            ..Sample::default()
        };
        let place = if rest.is_empty() { None } else { header.place() };
        let ip = place.map(|place| place.intern(&mut self.batch));
        self.bytes += header.comm.len() + header.event.len() + rest.len();
        self.open = Some(Open { sample, is_sure: header.is_sure, ip, doubt, is_record: false });
        Ok(())
    }

    fn thread(&mut self, header: &Header<'_>) -> Thread {
        if header.tid == Some(u32::MAX) && header.pid.is_none() {
            let is_nameless = matches!(header.comm, ":-1" | ":4294967295");
            let name = self.batch.text(if is_nameless { "" } else { header.comm });
            return Thread { name, process: name, ..Thread::default() };
        }
        let name = self.batch.text(header.comm);
        // perf's default layout has only the tid, which then has to stand for the process.
        let pid = header.pid.or(header.tid);
        let main = header.pid.and_then(|pid| self.processes.get(&pid));
        let process = match (header.pid, main) {
            (Some(pid), _) if header.tid == Some(pid) => {
                if main.is_none_or(|main| main != header.comm) {
                    self.processes.insert(pid, header.comm.into());
                }
                name
            }
            (_, Some(main)) => self.batch.text(main),
            _ => name,
        };
        Thread { pid: pid.map(Pid), tid: header.tid.map(Tid), name, process, ..Thread::default() }
    }

    fn close(&mut self, lines: &mut Lines<'_>, each: Each<'_>) -> Result<()> {
        let Some(open) = self.open.take() else { return Ok(()) };
        match open.doubt {
            Some((number, line)) if self.frames.is_empty() => lines.skip(number, &line),
            _ if open.is_record => {}
            _ => {
                self.frames.extend(open.ip);
                self.frames.reverse();
                if self.has_inlined {
                    self.place_inlined_frames();
                }
                let known = self.batch.stacks.len();
                let stack = self.batch.stack(&self.frames);
                self.bytes += (self.batch.stacks.len() - known) * size_of_val(&*self.frames);
                self.batch.samples.push(Sample { stack, ..open.sample });
            }
        }
        self.frames.clear();
        if is_full(&self.batch, self.bytes) {
            self.hand_over(each)?;
        }
        Ok(())
    }

    /// The text has `(inlined)` in place of a module, which is that of the frame's caller.
    fn place_inlined_frames(&mut self) {
        for index in 1..self.frames.len() {
            let [caller, frame] = [index - 1, index].map(|it| self.batch.frames[self.frames[it]]);
            if frame.inlined && frame.address == caller.address {
                let frame = Frame { module: caller.module, kind: caller.kind, ..frame };
                self.frames[index] = self.batch.frames.intern(frame);
            }
        }
    }

    fn hand_over(&mut self, each: Each<'_>) -> Result<()> {
        // perfkit prints 0 for a time that it does not know.
        if self.batch.samples.iter().all(|it| it.time == Some(0) && it.cpu.is_none()) {
            self.batch.samples.iter_mut().for_each(|sample| sample.time = None);
        }
        self.known_frames.clear();
        self.bytes = 0;
        each(take(&mut self.batch))
    }
}
