//! The symbols of `/proc/kallsyms`. It gives no sizes, so each ends where the next begins.

use std::borrow::Cow;
use std::io::{self, BufRead};

use serde::{Deserialize, Serialize};

use super::home::{Function, Home};
use crate::binaries::mappings::KERNEL;
use crate::profile::Map;

const PAGE: u64 = 4096;
/// The most that a BPF program is taken to cover when no other symbol follows it sooner.
const MAX_PROGRAM: u64 = 16 * PAGE;

/// A line of `/proc/modules`.
#[derive(Debug, PartialEq, Eq)]
pub struct LoadedModule {
    name: String,
    start: u64,
    /// Of its code and its data together, though they need not be adjacent.
    size: u64,
}

impl LoadedModule {
    pub fn parse_list(text: &str) -> Vec<Self> {
        let module = |line: &str| {
            let fields: Vec<_> = line.split(' ').collect();
            let [name, size, _, _, _, start, ..] = fields[..] else { return None };
            let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?;
            Some(Self { name: name.to_owned(), start, size: size.parse().ok()? })
        };
        text.lines().filter_map(module).collect()
    }
}

#[derive(Clone, Copy)]
struct Symbol {
    start: u64,
    /// Where its name is in `names`.
    name: u32,
    name_len: u16,
    /// What the line has in brackets, by number. The kernel itself is 0.
    owner: u16,
}

#[derive(Default)]
pub struct Kallsyms {
    /// By address.
    symbols: Vec<Symbol>,
    names: String,
    pub kernel: Home,
    /// By address.
    others: Vec<Home>,
}

/// The symbols of the kernel itself, which are the same wherever a boot has put it.
#[derive(Serialize, Deserialize)]
pub struct Core<'a> {
    size: u32,
    /// How far each is from the one before, where its name is, and the length of that.
    symbols: Vec<(u32, u32, u16)>,
    names: Cow<'a, str>,
}

impl Kallsyms {
    /// Where the kernel's code starts, and the symbol that says so, which is `_stext` where `_text`
    /// is not listed. That is among the first lines, so it is cheap to learn.
    pub fn start(input: impl BufRead) -> Option<(u64, String)> {
        let start = |line: Vec<u8>| match code_line(&line)? {
            (start, name @ ("_text" | "_stext"), "") => Some((start, name.to_owned())),
            _ => None,
        };
        input.split(b'\n').map_while(Result::ok).find_map(start).filter(|start| start.0 != 0)
    }

    /// It has no address, so it does not give away where the kernel is.
    pub fn core(&self) -> Core<'_> {
        let text = &self.kernel.text;
        let (size, mut last) = ((text.end - text.start) as u32, text.start);
        let symbols = self.symbols.iter().filter(|symbol| text.contains(&symbol.start)).map(|it| {
            let distance = it.start - std::mem::replace(&mut last, it.start);
            (distance as u32, it.name, it.name_len)
        });
        Core { size, symbols: symbols.collect(), names: Cow::Borrowed(&self.names) }
    }

    /// It lacks the modules, and the code that the kernel has generated.
    pub fn from_core(core: Core, text_start: u64, build_id: String) -> Self {
        let (mut all, mut start) = (Self::nameless(build_id), text_start);
        let symbol = |(distance, name, name_len): (u32, u32, u16)| {
            start = start.saturating_add(distance.into());
            Symbol { start, name, name_len, owner: 0 }
        };
        all.kernel.text = text_start..text_start.saturating_add(core.size.into());
        let symbols = core.symbols.into_iter().map(symbol).collect();
        Self { symbols, names: core.names.into_owned(), ..all }
    }

    /// Stands in for symbols that cannot be read.
    pub fn nameless(build_id: String) -> Self {
        Self { kernel: Home { path: KERNEL.into(), build_id, text: 0..0 }, ..Self::default() }
    }

    /// `build_id` gives that of a module, or of the kernel itself.
    pub fn parse(
        mut input: impl BufRead,
        modules: &[LoadedModule],
        build_id: impl Fn(Option<&str>) -> String,
    ) -> io::Result<Self> {
        let mut all = Self::nameless(build_id(None));
        let mut owners = indexmap::IndexSet::<String>::from([String::new()]);
        let mut line = Vec::new();
        while input.read_until(b'\n', &mut line)? > 0 {
            if let Some((start, name, owner)) = code_line(&line) {
                if start == 0 {
                    let cause = "its addresses are hidden";
                    return Err(io::Error::new(io::ErrorKind::PermissionDenied, cause));
                }
                match (name, owner) {
                    ("_text" | "_stext", "") if all.kernel.text.start == 0 => {
                        all.kernel.text.start = start
                    }
                    ("_etext", "") => all.kernel.text.end = start,
                    _ => {}
                }
                let owner = if owner.is_empty() { 0 } else { owners.insert_full(owner.into()).0 };
                let (at, name_len) = (all.names.len() as u32, name.len() as u16);
                all.symbols.push(Symbol { start, name: at, name_len, owner: owner as u16 });
                all.names.push_str(name);
            }
            line.clear();
        }
        if all.kernel.text.is_empty() {
            return Err(io::Error::other("it does not list the kernel's code"));
        }
        // The sort is stable, so the last of several aliases is found, as it is by perf.
        all.symbols.sort_by_key(|symbol| symbol.start);
        all.symbols.shrink_to_fit();
        all.names.shrink_to_fit();
        let modules: Map<_, _> = modules.iter().map(|module| (&*module.name, module)).collect();
        let mut runs = all.symbols.chunk_by(|a, b| a.owner == b.owner).peekable();
        while let Some(run) = runs.next() {
            let limit = runs.peek().map_or(u64::MAX, |next| next[0].start);
            let owner = owners[usize::from(run[0].owner)].as_str();
            let mut add = |start, end: u64, build_id| {
                if let Some(previous) = all.others.last_mut() {
                    previous.text.end = previous.text.end.min(start);
                }
                let text = start..end.min(limit);
                all.others.push(Home { path: format!("[{owner}]"), build_id, text });
            };
            if let Some(module) = modules.get(owner) {
                let end = module.start.saturating_add(module.size);
                let inside = |symbol: &&Symbol| (module.start..end).contains(&symbol.start);
                // Code ends on a page boundary. Like perf, allow its last function one more page.
                if let Some(last) = run.iter().rfind(inside) {
                    let code_end = (last.start & !(PAGE - 1)).saturating_add(2 * PAGE);
                    add(module.start, end.min(code_end), build_id(Some(owner)));
                }
            } else if !owner.is_empty() {
                let most = if owner == "bpf" { MAX_PROGRAM } else { PAGE };
                run.iter().for_each(|s| add(s.start, s.start.saturating_add(most), String::new()));
            }
        }
        Ok(all)
    }

    /// Whether reading the symbols again could not change what `address` is called.
    pub fn is_settled(&self, address: u64) -> bool {
        self.symbols.is_empty() || self.kernel.text.contains(&address)
    }

    pub fn find(&self, address: u64) -> Option<(&Home, Option<Function<'_>>)> {
        let home = if self.is_settled(address) {
            &self.kernel
        } else {
            let before = &self.others[..self.others.partition_point(|h| h.text.start <= address)];
            before.last().filter(|home| home.text.contains(&address))?
        };
        let before = &self.symbols[..self.symbols.partition_point(|s| s.start <= address)];
        let function = before.last().filter(|s| s.start >= home.text.start).and_then(|symbol| {
            let name = self.names.get(symbol.name as usize..)?.get(..symbol.name_len.into())?;
            Some(Function { name, offset: (address - symbol.start) as u32 })
        });
        Some((home, function))
    }
}

/// The address, the name and the owner in `ADDRESS TYPE NAME[\t[OWNER]]`, if it is code.
fn code_line(line: &[u8]) -> Option<(u64, &str, &str)> {
    let (address, rest) = line.split_first_chunk::<16>()?;
    let [b' ', kind, b' ', rest @ ..] = rest else { return None };
    // The end of the code may count as the start of the data.
    if !b"tTwW".contains(kind) && rest.trim_ascii_end() != b"_etext" {
        return None;
    }
    let mut bytes = [0; 8];
    hex::decode_to_slice(address, &mut bytes).ok()?;
    let rest = str::from_utf8(rest.trim_ascii_end()).ok()?;
    let (name, owner) = match rest.strip_suffix(']') {
        Some(rest) => rest.split_once("\t[")?,
        None => (rest, ""),
    };
    Some((u64::from_be_bytes(bytes), name, owner))
}
