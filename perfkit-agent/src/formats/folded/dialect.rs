//! How profilers differ in their folded stacks. No file says which wrote it, so its start decides.

use super::line::{Number, is_comment, split};

/// Where stacks begin in the tools that put no comm first.
const ENTRIES: [&str; 12] = [
    "_start",
    "__libc_start_main",
    "__libc_start_call_main",
    "clone",
    "clone3",
    "__clone",
    "__clone3",
    "start_thread",
    "thread_start",
    "runtime.goexit",
    "{main}",
    "<main>",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dialect {
    /// Each line has the samples before and after a change, as from `difffolded.pl`.
    pub has_two_columns: bool,
    pub has_fractions: bool,
    /// The first name is a frame, not a comm.
    pub starts_with_frame: bool,
    /// Frames end in their file and line, as py-spy's and rbspy's do.
    pub has_locations: bool,
}

/// A name that stands for a thread or a process, before the frames.
#[derive(Debug, PartialEq, Eq)]
pub enum Owner<'a> {
    Process(u32, &'a str),
    Thread(Option<u32>, &'a str),
}

#[derive(Debug, PartialEq, Eq)]
pub struct Location<'a> {
    pub function: &'a str,
    pub file: &'a str,
    pub line: u32,
}

impl Dialect {
    pub fn of(start: &str) -> Self {
        // A long file's start ends inside a line.
        let whole = start.rsplit_once('\n').map_or(start, |(whole, _)| whole);
        let lines = whole.lines().filter(|line| !is_comment(line));
        let mut lines = Vec::from_iter(lines.filter_map(split));
        let is_fraction = |line: &(&str, Number)| matches!(line.1, Number::Fraction(_));
        let mut has_fractions = lines.iter().any(is_fraction);
        // A title or a note may end in a number too, so only lines with frames decide.
        lines.retain(|(names, _)| names.contains(';') || location(names).is_some());
        let firsts: Option<Vec<_>> = lines.iter().map(|(names, _)| split(names)).collect();
        let firsts = firsts.filter(|lines| !lines.is_empty());
        let has_two_columns = firsts.is_some();
        let lines = firsts.unwrap_or(lines);
        has_fractions |= lines.iter().any(is_fraction);
        // A comm can be anything, so one odd line proves nothing.
        let are_many = |test: fn(&str) -> bool| {
            lines.iter().filter(|(names, _)| test(names)).count() * 3 > lines.len()
        };
        let has_locations =
            are_many(|names| names.split(';').filter_map(location).any(|it| is_script(it.file)));
        let starts_with_frame = has_locations || are_many(starts_with_frame);
        Self { has_two_columns, has_fractions, starts_with_frame, has_locations }
    }
}

fn starts_with_frame(names: &str) -> bool {
    let (root, rest) = names.split_once(';').unwrap_or((names, ""));
    let is_java = root.ends_with(".run") || root.ends_with(".main");
    // A program called main has the C library's frames, or a marker, under its comm.
    let is_main = root == "main"
        && !rest.starts_with('[')
        && !rest.split(';').any(|name| name.ends_with("main") || ENTRIES.contains(&name));
    ENTRIES.contains(&root)
        || is_java
        || is_main
        || root.contains('`')
        || root.contains("::")
        || mark(root).is_some()
        || owner(root).is_some()
}

/// Splits `_[k]` and its like off a name.
pub fn mark(name: &str) -> Option<(&str, char)> {
    let (name, rest) = name.rsplit_once("_[")?;
    let letter = rest.strip_suffix(']')?.parse().ok()?;
    "kjiw01".contains(letter).then_some((name, letter))
}

/// py-spy's `process 7:"python a.py"` and `thread (8): name`, and async-profiler's `[name tid=8]`.
pub fn owner(name: &str) -> Option<Owner<'_>> {
    if let Some(rest) = name.strip_prefix("process ") {
        let (pid, command) = rest.split_once(':')?;
        return Some(Owner::Process(pid.parse().ok()?, command.trim_matches('"')));
    }
    if let Some(rest) = name.strip_prefix("thread (") {
        // Without the kernel's id, py-spy gives Python's own in hexadecimal.
        let (id, rest) = rest.split_once(')')?;
        return Some(Owner::Thread(id.parse().ok(), rest.strip_prefix(": ").unwrap_or(name)));
    }
    let (thread, tid) = name.strip_prefix('[')?.strip_suffix(']')?.rsplit_once("tid=")?;
    let thread = Some(thread.trim_end()).filter(|it| !it.is_empty()).unwrap_or(name);
    Some(Owner::Thread(Some(tid.parse().ok()?), thread))
}

/// py-spy's `function (file:line)` and rbspy's `function - file:line`. The line may be absent.
pub fn location(name: &str) -> Option<Location<'_>> {
    let in_brackets = || name.strip_suffix(')')?.split_once(" (");
    let (function, place) = match name.split_once(" - ") {
        Some((function, place)) if !function.contains(" (") || !place.ends_with(')') => {
            (function, place)
        }
        _ => in_brackets()?,
    };
    let numbered = place.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse().ok()?)));
    let (file, line) = numbered.unwrap_or((place, 0));
    Some(Location { function, file, line })
}

/// Python calls code without a file `<string>` or `<frozen os>`.
pub fn is_script(file: &str) -> bool {
    file.ends_with(".py") || file.ends_with(".rb") || (file.starts_with('<') && file.ends_with('>'))
}
