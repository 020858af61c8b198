//! What a file has of an allocator: its probes, and the code that is its own.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use perfkit_common::frame::mix;
use perfkit_common::probe::{Cookie, ZERO, flag, role};

use super::functions;
use crate::arch::{Intact, NATIVE};
use crate::binaries::symbols::debug_file;
use crate::binaries::{Binary, Function, ProbePoints};
use crate::sources::{Site, Sites};

/// Real allocators need under 200.
const MAX_SITES: usize = 1024;

#[derive(Default)]
pub struct Allocator {
    pub sites: Option<Arc<Sites>>,
    /// Whether it has any function that hands out blocks or objects.
    pub allocates: bool,
    /// File offsets. An allocation that is called from there is part of another.
    code: Vec<Range<u64>>,
}

impl Allocator {
    /// Without `hooks`, returns are probed where they are made.
    pub fn of(binary: &Binary, hooks: bool) -> Self {
        let found = binary.elf().is_for(NATIVE.architecture).then(|| find(binary));
        let found = found.unwrap_or_default();
        if found.is_empty() {
            return Self::default();
        }
        let questions = found.iter().map(|(&address, cookie)| (address, intact(cookie)));
        let (mut allocator, mut sites) = (Self::default(), BTreeMap::new());
        for ((&address, &cookie), points) in
            found.iter().zip(binary.probe_points(questions.collect()))
        {
            let Some(points) = points else { continue };
            let is_alias = points
                .stands_for
                .is_some_and(|it| it != address && found.get(&it) == Some(&cookie));
            let hooked = if hooks { cookie.flags } else { 0 };
            let function = (mix(binary.id.number(), address) >> 48) as u16;
            let cookie = Cookie { flags: hooked, function, ..cookie };
            for site in sites_of(binary, address, cookie, &points).into_iter().filter(|_| !is_alias)
            {
                sites.entry(site.offset).or_insert(site);
            }
            allocator.allocates |= matches!(cookie.role, role::ALLOCATE | role::OBJECT);
            if matches!(cookie.role, role::ALLOCATE | role::ALLOCATE_INTO | role::FREE) {
                allocator.code.extend(points.code.iter().filter_map(|part| {
                    let start = binary.elf().code_offset(part.start)?;
                    Some(start..start.saturating_add(part.end.wrapping_sub(part.start)))
                }));
            }
        }
        let mut sites = Vec::from_iter(sites.into_values().take(MAX_SITES));
        // No block may be sampled before its free can be seen.
        sites.sort_by_key(|it| it.cookie.flags & flag::AT_RETURN == 0 && awaits_return(it.cookie));
        allocator.sites = Sites::new(binary, sites).map(Arc::new);
        if allocator.sites.is_none() {
            let path = binary.path.escape_debug();
            log::warn!(
                "{path} gets no probes, since its file system could stall; copy it to a local one"
            );
            allocator.allocates = false;
        }
        allocator
    }

    pub fn holds(&self, offset: u64) -> bool {
        self.code.iter().any(|part| part.contains(&offset))
    }
}

pub fn is_jvm(path: &[u8]) -> bool {
    path.ends_with(b"/libjvm.so")
}

/// The functions to probe, by their addresses.
fn find(binary: &Binary) -> BTreeMap<u64, Cookie> {
    let is_jvm = is_jvm(binary.path.as_bytes());
    // A library exports its allocator.
    let needs_more = (is_jvm || !binary.path.contains(".so")) && !binary.elf().has_symbols();
    let separate = needs_more.then(|| debug_file(binary)).flatten();
    let prefixes = if is_jvm { functions::OF_HOTSPOT.into() } else { functions::prefixes() };
    let all = separate.as_ref().unwrap_or(binary).functions(&prefixes);
    let has = |name: &str| all.iter().any(|it| it.name == name);
    // The C++ library's operators only call malloc. Python has inlined parts of its own mimalloc.
    let (owns_operators, is_python) = (is_jvm || has("malloc"), has("Py_FinalizeEx"));
    let is_wanted = |Function { name, .. }: &&Function| {
        (owns_operators || !functions::is_operator(name)) && !(is_python && name.starts_with("mi_"))
    };
    let mut found = BTreeMap::<u64, Cookie>::new();
    for function in all.iter().filter(is_wanted) {
        if let Some(cookie) = functions::cookie(&function.name) {
            // One that is also an operator may throw.
            found
                .entry(function.address)
                .and_modify(|it| it.flags &= cookie.flags)
                .or_insert(cookie);
        }
    }
    found
}

fn awaits_return(cookie: Cookie) -> bool {
    !matches!(cookie.role, role::FREE | role::UNMAP | role::OBJECT)
}

fn intact(cookie: &Cookie) -> Intact {
    let used = [cookie.size, cookie.count, cookie.pointer].into_iter().filter(|&it| it < ZERO);
    Intact { arguments: used.max().map_or(0, |last| last + 1), stack: awaits_return(*cookie) }
}

/// The entry's comes first.
pub fn sites_of(binary: &Binary, address: u64, cookie: Cookie, points: &ProbePoints) -> Vec<Site> {
    let site = |address, flags, is_emulated| {
        let flags = if is_emulated { flags } else { flags | flag::STEPPED };
        Some(Site {
            offset: binary.elf().code_offset(address)?,
            semaphore: 0,
            cookie: Cookie { flags, ..cookie },
        })
    };
    let entry = site(points.emulated.unwrap_or(address), cookie.flags, points.emulated.is_some());
    let needs_returns = awaits_return(cookie) && cookie.flags & flag::HOOKS_RETURN == 0;
    let returns = points.returns.iter().filter(|_| needs_returns);
    let returns = returns.filter_map(|&at| site(at, flag::AT_RETURN, NATIVE.emulates_returns));
    entry.into_iter().chain(returns).collect()
}
