//! C++ names, spelt as `perf report` spells them.

use cpp_demangle::{DemangleOptions, ParseOptions, Symbol};

use super::Bounded;

/// `None` if the symbol is malformed, or nests deeper than `depth`.
pub fn demangle(symbol: &str, depth: u32) -> Option<String> {
    // As in perf, a clone such as `.cold` or `.isra.0` has the name of its original.
    let symbol = symbol.split('.').next()?;
    let (thunk, target) = split_thunk(symbol).unwrap_or_else(|| ("", symbol.to_owned()));
    let limit = ParseOptions::default().recursion_limit(depth);
    let parsed = Symbol::new_with_options(target, &limit).ok()?;
    let options = DemangleOptions::new().no_params().no_return_type().recursion_limit(depth);
    let name = Bounded::collect(|name| parsed.structured_demangle(name, &options))?;
    // The crate leaves some qualifiers of the parameter list, and a comma for an empty pack.
    let name = [" &&", " &", " const"].iter().fold(&*name, |n, q| n.strip_suffix(q).unwrap_or(n));
    let name = name.replace(", , ", ", ").replace(", , ", ", ").replace(", >", ">");
    Some(thunk.to_owned() + &with_literal_suffixes(&name))
}

/// perf's words for a thunk, and the symbol that it leads to.
fn split_thunk(symbol: &str) -> Option<(&'static str, String)> {
    let (words, offsets) = match symbol.get(..4)? {
        "_ZTh" => ("non-virtual thunk to ", 1),
        "_ZTv" => ("virtual thunk to ", 2),
        _ => return None,
    };
    Some((words, format!("_Z{}", symbol[4..].splitn(offsets + 1, '_').nth(offsets)?)))
}

/// Spells a template's argument `(unsigned long)3` as `3ul`, as perf does.
fn with_literal_suffixes(name: &str) -> String {
    const SUFFIXES: [(&str, &str); 5] = [
        ("(unsigned int)", "u"),
        ("(long)", "l"),
        ("(unsigned long)", "ul"),
        ("(long long)", "ll"),
        ("(unsigned long long)", "ull"),
    ];
    let (mut spelt, mut rest) = (String::with_capacity(name.len()), name);
    while let Some(at) = rest.find('(') {
        let literal = SUFFIXES.iter().find_map(|&(cast, suffix)| {
            let after = rest[at..].strip_prefix(cast)?;
            let (number, after) = after.split_at(after.find(|c| !matches!(c, '-' | '0'..='9'))?);
            (!number.is_empty()).then_some((number, suffix, after))
        });
        let (text, suffix, after) = literal.unwrap_or(("(", "", &rest[at + 1..]));
        spelt.extend([&rest[..at], text, suffix]);
        rest = after;
    }
    spelt + rest
}
