//! The place of a sample or a caller: `ADDRESS SYMBOL+0xOFFSET (MODULE)`, of which `-F` may leave
//! out all but the address.

use crate::formats::batches::frame_kind;
use crate::profile::{Frame, FrameId, Module, Profile};

#[derive(Default)]
pub struct FrameText<'a> {
    address: u64,
    symbol: &'a str,
    offset: u32,
    pub module: Option<&'a str>,
}

impl<'a> FrameText<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let text = text.trim();
        let (first, rest) = text.split_once([' ', '\t']).unwrap_or((text, ""));
        let (symbol, module) = split_module(rest);
        // Imitations of the format have other words for the address.
        let address = hex(first.trim_start_matches("0x"))
            .or((module.is_some() && !symbol.is_empty()).then_some(0))?;
        let (symbol, offset) = split_offset(symbol);
        Some(Self { address, symbol, offset: offset.try_into().unwrap_or(0), module })
    }

    pub fn intern(&self, batch: &mut Profile) -> FrameId {
        let inlined = self.module == Some("inlined");
        let path = match self.module {
            None | Some("inlined" | "[unknown]" | "unknown") => "",
            Some(path) => split_offset(path).0,
        };
        let name = if self.symbol == "[unknown]" { "" } else { without_version(self.symbol) };
        let module = Module { path: batch.text(path), ..Module::default() };
        let frame = Frame {
            function: batch.text(name),
            module: batch.modules.intern(module),
            address: self.address,
            function_offset: self.offset,
            kind: frame_kind(name, path, self.address),
            inlined,
            ..Frame::default()
        };
        batch.frames.intern(frame)
    }
}

pub fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16).ok().filter(|_| !word.starts_with('+'))
}

/// Symbols and paths may both hold parentheses, so the module is the last balanced group.
fn split_module(text: &str) -> (&str, Option<&str>) {
    let Some(inner) = text.strip_suffix(')') else { return (text.trim(), None) };
    let mut depth = 0;
    let open = inner.bytes().rposition(|byte| {
        depth += i32::from(byte == b')') - i32::from(byte == b'(');
        depth < 0
    });
    let open = open.filter(|&open| open == 0 || inner[..open].ends_with([' ', '\t']));
    match open.or_else(|| Some(inner.find(" (/")? + 1)) {
        Some(open) => (inner[..open].trim(), Some(&inner[open + 1..])),
        None => (text.trim(), None),
    }
}

fn split_offset(text: &str) -> (&str, u64) {
    text.rsplit_once("+0x")
        .and_then(|(name, offset)| Some((name, hex(offset)?)))
        .unwrap_or((text, 0))
}

/// `@plt`, and an `@` in the name of a script's function, are no versions.
fn without_version(symbol: &str) -> &str {
    let is_version = |version: &str| {
        version.starts_with(|it: char| it == '@' || it.is_ascii_uppercase())
            && version.bytes().all(|it| it.is_ascii_alphanumeric() || b"@_.".contains(&it))
            && !version.ends_with("@plt")
    };
    symbol.split_once('@').filter(|(_, version)| is_version(version)).map_or(symbol, |it| it.0)
}

/// The line that `-F srcline` puts under a frame: `  FILE:LINE`, or `  MODULE[ADDRESS]`.
/// Gives the file, the line, and whether the frame is inlined.
pub fn source_line(text: &str) -> Option<(&str, u32, bool)> {
    let text = text.strip_prefix("  ").filter(|text| !text.starts_with(' '))?.trim_end();
    let (text, inlined) = text.strip_suffix(" (inlined)").map_or((text, false), |it| (it, true));
    let text = text.split_once(" (discriminator ").map_or(text, |it| it.0);
    if let Some((_, address)) = text.strip_suffix(']').and_then(|it| it.rsplit_once('[')) {
        return hex(address).map(|_| ("", 0, inlined));
    }
    let (file, line) = text.rsplit_once(':').or((!text.contains(' ')).then_some(("", "0")))?;
    let line = if line == "?" { 0 } else { line.parse().ok()? };
    Some((if file == "??" { "" } else { file }, line, inlined))
}
