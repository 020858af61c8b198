//! What can be probed in a program or a library, by the names that users give.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::Binary;
use super::elf::{Marker, Symbol};
use super::service::{self, Question};
use super::symbols::debug_file;
use crate::arch::{Intact, NATIVE};
use crate::events::suggestion;

/// Real programs have under a million functions.
const MAX_PAGES: u32 = 256;
const MAX_SHOWN: usize = 6;
/// How the names go on that a compiler gives to its versions of a function. A call meets only one.
const VERSIONS: [&str; 5] = [".constprop.", ".isra.", ".lto_priv.", ".llvm.", ".specialized."];

/// The file offsets of a probe, and of its semaphore or else 0.
pub type Place = (u64, u64);

/// For a path that the user has given.
pub fn open(path: &Path) -> Result<Binary> {
    let binary = Binary::at(path).with_context(|| format!("cannot open {}", path.display()))?;
    ensure!(
        binary.elf().is_for(NATIVE.architecture),
        "{} is no program or library for this machine; for a script, name its interpreter",
        path.display()
    );
    Ok(binary)
}

/// The symbol that a function has in its source.
fn original(symbol: &str) -> &str {
    let end = VERSIONS.iter().filter_map(|it| symbol.find(it)).min();
    &symbol[..end.unwrap_or(symbol.len())]
}

fn symbols(binary: &Binary) -> Result<BTreeSet<Symbol>> {
    let separate = (!binary.elf().has_symbols()).then(|| debug_file(binary)).flatten();
    let (file, mut all) = (separate.as_ref().unwrap_or(binary), BTreeSet::new());
    for page in 0..MAX_PAGES {
        let is_sound =
            |it: &Option<Vec<Symbol>>| it.as_ref().is_none_or(|it| it.len() <= Symbol::PAGE);
        let (symbols, _) = service::ask(&file.id, &[file], &Question::AllFunctions(page), is_sound)
            .map_err(|_| anyhow!("cannot read the symbols of {}", file.path))?;
        let Some(symbols) = symbols else { break };
        all.extend(symbols);
    }
    Ok(all)
}

/// The functions that each name stands for. Each has the addresses of its versions.
fn by_name(symbols: &BTreeSet<Symbol>) -> BTreeMap<&str, BTreeSet<BTreeSet<u64>>> {
    let mut by_original = BTreeMap::<_, Vec<&Symbol>>::new();
    for symbol in symbols.iter().filter(|it| !it.is_resolver) {
        by_original.entry(original(&symbol.symbol)).or_default().push(symbol);
    }
    let mut names = BTreeMap::<_, BTreeSet<_>>::new();
    for (symbol, all) in by_original {
        // Static functions of several files may share a symbol.
        let are_versions = all.windows(2).all(|pair| pair[0].symbol != pair[1].symbol);
        let functions = all.chunks(if are_versions { all.len() } else { 1 });
        for function in functions.map(|it| BTreeSet::from_iter(it.iter().map(|it| it.address))) {
            for name in [symbol, original(&all[0].name)] {
                names.entry(name).or_default().insert(function.clone());
            }
        }
    }
    names
}

/// What tells each function from all others: its name, or else its symbol, or else its address.
fn unique_names<'a>(
    all: &'a BTreeSet<Symbol>,
    names: &'a BTreeMap<&str, BTreeSet<BTreeSet<u64>>>,
) -> impl Iterator<Item = (&'a Symbol, String)> {
    all.iter().filter(|it| !it.is_resolver).map(|it| {
        let mut spellings = [&it.name, &it.symbol].map(|it| original(it)).into_iter();
        let unique = spellings.find(|name| names.get(name).is_some_and(|it| it.len() == 1));
        (it, unique.map_or_else(|| format!("{:#x}", it.address), String::from))
    })
}

/// The names that [`function`] takes.
pub fn functions(binary: &Binary) -> Result<BTreeSet<String>> {
    let all = symbols(binary)?;
    Ok(unique_names(&all, &by_name(&all)).map(|(_, name)| name).collect())
}

/// Where each call of a function passes once.
pub fn function(binary: &Binary, name: &str) -> Result<Vec<Place>> {
    let all = symbols(binary)?;
    let names = by_name(&all);
    let is_spelt = |it: &&Symbol| {
        !it.is_resolver && (it.symbol == name || format!("{:#x}", it.address) == name)
    };
    let addresses = match names.get(name).map(Vec::from_iter).as_deref() {
        Some(&[only]) => only.clone(),
        Some(several) => {
            let is_among =
                |it: &Symbol| several.iter().any(|function| function.contains(&it.address));
            let unique = unique_names(&all, &names).filter(|it| is_among(it.0)).map(|it| it.1);
            let shown = Vec::from_iter(BTreeSet::from_iter(unique).into_iter().take(MAX_SHOWN));
            bail!(
                "{} functions have that name; choose {}",
                several.len(),
                shown.join(" or ").escape_debug()
            );
        }
        None => all.iter().filter(is_spelt).map(|it| it.address).take(1).collect(),
    };
    let is_inlined = is_inlined(binary, name);
    if addresses.is_empty() {
        let cause = match all.iter().any(|it| it.name == name) {
            true => "the loader chooses among versions of that function, so name one of those",
            false if is_inlined => "that function is inlined everywhere, so name one that calls it",
            false => "there is no such function, or it is inlined everywhere or stripped",
        };
        bail!("{cause}; {}", nearest(name, names.keys().copied()));
    }
    if is_inlined {
        log::warn!("some calls of {name} may be inlined, and those are not probed");
    }
    let intact = Intact { arguments: 0, stack: false };
    let points = binary.probe_points(addresses.iter().map(|&it| (it, intact)).collect());
    let place = |(address, points): (u64, Option<super::ProbePoints>)| {
        let address = points.and_then(|it| it.after_stack_check.or(it.emulated)).unwrap_or(address);
        Ok((binary.elf().code_offset(address).context("its symbol is not in the file's code")?, 0))
    };
    addresses.into_iter().zip(points).map(place).collect()
}

fn is_inlined(binary: &Binary, name: &str) -> bool {
    let separate = (!binary.elf().has_dwarf()).then(|| debug_file(binary)).flatten();
    let (file, question) = (separate.as_ref().unwrap_or(binary), Question::IsInlined(name.into()));
    file.elf().has_dwarf()
        && service::ask(&file.id, &[file], &question, |_| true).is_ok_and(|it| it.0)
}

fn nearest<'a>(name: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    let is_mangled = |text: &str| text.starts_with("_Z") || text.starts_with("_R");
    let known = known.filter(|it| is_mangled(it) == is_mangled(name));
    let holding = Vec::from_iter(known.clone().filter(|it| it.contains(name)).take(MAX_SHOWN));
    let near = match holding[..] {
        [] => suggestion(name, known.filter(|it| it.len() < 2 * name.len() + 2).map(String::from)),
        _ => Some(format!("did you mean {}?", holding.join(" or "))),
    };
    near.map_or("`perfkit list PATH` shows what can be probed".into(), |it| {
        it.escape_debug().to_string()
    })
}

fn all_markers(binary: &Binary) -> Vec<Marker> {
    service::about(binary, &Question::Markers, |it: &Vec<Marker>| it.len() <= Marker::MAX)
        .unwrap_or_default()
}

/// The names that [`marker`] takes.
pub fn markers(binary: &Binary) -> BTreeSet<String> {
    all_markers(binary).into_iter().map(|it| it.name).collect()
}

/// Every place of a USDT marker, which is named `PROVIDER:NAME`.
pub fn marker(binary: &Binary, name: &str) -> Result<Vec<Place>> {
    let (all, elf) = (all_markers(binary), binary.elf());
    let place = |it: &Marker| {
        let semaphore = if it.semaphore == 0 { 0 } else { elf.locate(it.semaphore)?.0 };
        Some((elf.code_offset(it.address)?, semaphore))
    };
    let places = BTreeSet::from_iter(all.iter().filter(|it| it.name == name).filter_map(place));
    ensure!(
        !places.is_empty(),
        "there is no such marker; {}",
        nearest(name, all.iter().map(|it| &*it.name))
    );
    Ok(places.into_iter().collect())
}
