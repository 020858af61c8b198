//! What perf prints after a sample's IP or call chain, and perfkit does not keep:
//!
//! `=> TARGET` `REGISTERS` `BRANCHES` `INSTRUCTION` `PHYSICAL-ADDRESS` `PAGE-SIZES` `IPC`

use super::frame::hex;

const LABELS: [&str; 5] = [" ABI:", " ilen:", " insn:", " \t IPC:", "\t IPC:"];
/// The width of an address, and of the comm of a sample with no call chain.
pub const COLUMN: usize = 16;

/// The text before the extras.
pub fn without_extras(text: &str) -> &str {
    let ends = LABELS.iter().filter_map(|it| text.find(it));
    let end = ends.chain(branch_target(text)).chain(branch_stack(text)).min();
    let mut text = &text[..end.unwrap_or(text.len())];
    while let Some((before, _)) = text.rsplit_once(' ').filter(|(_, last)| is_page_size(last)) {
        text = before;
    }
    // No space parts the physical address from the field before it, as one does for the IP.
    match text.len().checked_sub(COLUMN).and_then(|at| text.split_at_checked(at)) {
        Some((before, last)) if is_padded(last) && before.ends_with(|it| it != ' ') => before,
        _ => text,
    }
}

/// Whether a line after a call chain has only extras. It then stands in place of the blank line.
pub fn ends_chain(line: &str) -> bool {
    let rest = without_extras(line);
    rest.is_empty() || is_padded(rest) || (line.starts_with(' ') && branch_stack(line).is_some())
}

/// A line of `-F brstackinsn`, `-F bpf-output`, `--show-namespace-events` or
/// `--show-text-poke-events`, after the first of its sample or record.
pub fn is_listing(line: &str) -> bool {
    const STARTS: [&str; 10] = [
        "block ",
        "brstack does not reach ",
        "cannot resolve ",
        "cannot fetch code ",
        "mismatch of LBR data ",
        "... not reaching sample ",
        "BPF output:",
        "BPF string:",
        "Old bytes:",
        "New bytes:",
    ];
    let text = line.trim_start();
    let first = text.split(' ').next().unwrap_or(text);
    let Some(tabbed) = line.strip_prefix('\t') else {
        let is_offset = first.len() == 5 && first.strip_suffix(':').and_then(hex).is_some();
        return (is_offset && line.len() - text.len() == 18 && !text.ends_with(')'))
            || STARTS[6..].iter().any(|it| text.starts_with(it));
    };
    let column = tabbed.split_once('\t').map(|it| it.0);
    let is_instruction = column.is_some_and(|it| it.len() == COLUMN && hex(it).is_some());
    let is_label = hex(first).is_none() && column.unwrap_or(tabbed).ends_with(':');
    let is_namespaces = tabbed.starts_with('\t') && first.contains('/') && first.ends_with(':');
    is_instruction || is_label || is_namespaces || STARTS.iter().any(|it| text.starts_with(it))
}

fn is_padded(column: &str) -> bool {
    column.len() == COLUMN && column.starts_with(' ') && hex(column.trim_start()).is_some()
}

fn is_page_size(word: &str) -> bool {
    word == "N/A"
        || word.strip_suffix(['B', 'K', 'M', 'G', 'T']).is_some_and(|it| it.parse::<u16>().is_ok())
}

/// Where a sample of a branch trace turns to the place that was jumped to.
fn branch_target(text: &str) -> Option<usize> {
    let (before, after) = text.split_once(" => ")?;
    hex(after.get(..COLUMN)?.trim_start()).map(|_| before.len())
}

/// Where the first `FROM/TO/PREDICTED/IN-TRANSACTION/ABORTED/CYCLES` starts.
fn branch_stack(text: &str) -> Option<usize> {
    let flags = ["/-/-/", "/X/-/", "/-/A/", "/X/A/"].iter().filter_map(|it| text.find(it)).min()?;
    let before = &text[..flags];
    before.rsplit_once('/').filter(|it| matches!(it.1, "P" | "M" | "-" | "PN" | "MN" | "-N"))?;
    // A symbol may hold spaces, so the end of the IP's module is the surer mark.
    let module = before.find(" (/").or_else(|| before.find(" (["));
    module.and_then(|at| Some(at + before[at..].find(") ")? + 1)).or_else(|| before.rfind(' '))
}
