//! perf's names for the events that the kernel defines on every architecture.

use perf_event_open_sys::bindings::{PERF_TYPE_HARDWARE, PERF_TYPE_HW_CACHE, PERF_TYPE_SOFTWARE};

/// In each table, a row's index is its number in the kernel's ABI, and its first name the usual one.
type Table = &'static [&'static [&'static str]];

const HARDWARE: Table = &[
    &["cycles", "cpu-cycles"],
    &["instructions"],
    &["cache-references"],
    &["cache-misses"],
    &["branches", "branch-instructions"],
    &["branch-misses"],
    &["bus-cycles"],
    &["stalled-cycles-frontend", "idle-cycles-frontend"],
    &["stalled-cycles-backend", "idle-cycles-backend"],
    &["ref-cycles"],
];

const SOFTWARE: Table = &[
    &["cpu-clock"],
    &["task-clock"],
    &["page-faults", "faults"],
    &["context-switches", "cs"],
    &["cpu-migrations", "migrations"],
    &["minor-faults"],
    &["major-faults"],
    &["alignment-faults"],
    &["emulation-faults"],
    &["dummy"],
    &["bpf-output"],
    &["cgroup-switches"],
];

const CACHES: Table = &[
    &["L1-dcache", "l1-d", "l1d", "L1-data"],
    &["L1-icache", "l1-i", "l1i", "L1-instruction"],
    &["LLC", "L2"],
    &["dTLB", "d-tlb", "Data-TLB"],
    &["iTLB", "i-tlb", "Instruction-TLB"],
    &["branch", "bpu", "btb", "bpc"],
    &["node"],
];

const OPERATIONS: Table = &[
    &["loads", "load", "read"],
    &["stores", "store", "write"],
    &["prefetches", "prefetch", "speculative-read", "speculative-load"],
];

const RESULTS: Table = &[&["refs", "Reference", "ops", "access"], &["misses", "miss"]];

/// An event that needs no description from the machine.
pub struct Generic {
    pub name: String,
    pub aliases: &'static [&'static str],
    pub kind: u32,
    pub config: u64,
}

/// Every generic event, under its usual name.
pub fn all() -> Vec<Generic> {
    let mut events = Vec::new();
    for (kind, table) in [(PERF_TYPE_SOFTWARE, SOFTWARE), (PERF_TYPE_HARDWARE, HARDWARE)] {
        for (config, names) in (0..).zip(table) {
            events.push(Generic { name: names[0].into(), aliases: &names[1..], kind, config });
        }
    }
    for cache in CACHES {
        for operation in OPERATIONS {
            for end in [operation[0].to_owned(), format!("{}-misses", operation[1])] {
                let name = format!("{}-{end}", cache[0]);
                if let Some(config) = cache_config(&name) {
                    events.push(Generic { name, aliases: &[], kind: PERF_TYPE_HW_CACHE, config });
                }
            }
        }
    }
    events
}

/// What to call an event of which only the `type` and the `config` are known.
pub fn name_of((kind, config): (u32, u64)) -> String {
    let found = all().into_iter().find(|event| (event.kind, event.config) == (kind, config));
    found.map_or_else(|| format!("type{kind}/config={config:#x}/"), |event| event.name)
}

/// Whether perf knows this name on every machine.
pub fn is_generic_event(name: &str) -> bool {
    find(name).is_some()
}

/// The `type` and `config` of a generic event.
pub fn find(name: &str) -> Option<(u32, u64)> {
    let in_table = |kind, table: Table| {
        let row = table.iter().position(|row| row.iter().any(|n| n.eq_ignore_ascii_case(name)))?;
        Some((kind, row as u64))
    };
    in_table(PERF_TYPE_HARDWARE, HARDWARE)
        .or_else(|| in_table(PERF_TYPE_SOFTWARE, SOFTWARE))
        .or_else(|| Some((PERF_TYPE_HW_CACHE, cache_config(name)?)))
}

/// Encodes `CACHE[-OPERATION][-RESULT]`, whose last two parts may come in either order.
fn cache_config(name: &str) -> Option<u64> {
    let mut rest = name;
    let cache = take_word(&mut rest, CACHES)?;
    let operation = take_word(&mut rest, OPERATIONS);
    let result = take_word(&mut rest, RESULTS).unwrap_or(0);
    let operation = operation.or_else(|| take_word(&mut rest, OPERATIONS)).unwrap_or(0);
    let possible = match CACHES[cache][0] {
        "L1-icache" => OPERATIONS[operation][0] != "stores",
        "iTLB" | "branch" => OPERATIONS[operation][0] == "loads",
        _ => true,
    };
    (possible && rest.is_empty()).then_some((cache | operation << 8 | result << 16) as u64)
}

/// Removes a name of `table` and its hyphen from the start of `text`, and returns its row.
fn take_word(text: &mut &str, table: Table) -> Option<usize> {
    for (row, names) in table.iter().enumerate() {
        for name in *names {
            if let Some((start, rest)) = text.split_at_checked(name.len())
                && start.eq_ignore_ascii_case(name)
                && (rest.is_empty() || rest.len() > 1 && rest.starts_with('-'))
            {
                *text = rest.strip_prefix('-').unwrap_or(rest);
                return Some(row);
            }
        }
    }
    None
}

/// The end of a message about a misspelt name: the nearest of `known`, if any is near.
pub fn suggestion(typed: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let typed = typed.to_lowercase();
    let likeness =
        |name: &str| strsim::normalized_damerau_levenshtein(&typed, &name.to_lowercase());
    let mut near: Vec<_> = known.into_iter().map(|name| (likeness(&name), name)).collect();
    near.sort_by(|a, b| b.0.total_cmp(&a.0));
    let enough = (near.first()?.0 - 0.15).max(0.55);
    let near: Vec<_> = near.iter().take(3).filter(|n| n.0 >= enough).map(|n| &*n.1).collect();
    (!near.is_empty()).then(|| format!("did you mean {}?", near.join(" or ")))
}
