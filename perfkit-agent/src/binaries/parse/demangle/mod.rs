//! From a symbol to the name that people read: no version, parameter list or hash.

mod bounded;
mod cpp;

use std::fmt::Write;

use bounded::Bounded;

/// Deep enough for real templates, and shallow enough for a stack.
const MAX_DEPTH: u32 = 256;
/// The C++ parser backtracks, so a crafted symbol can cost time and memory that are exponential in
/// its depth. Up to this depth, which most real symbols stay within, the cost is small.
const SAFE_DEPTH: u32 = 24;

/// A symbol that is neither C++ nor Rust stays as it is. Without `deep`, so does one that is nested
/// enough to stall the parser.
pub fn demangle(symbol: &str, deep: bool) -> String {
    let symbol = without_version(symbol);
    let depth = if deep { MAX_DEPTH } else { SAFE_DEPTH };
    let cpp = || symbol.starts_with("_Z").then(|| cpp::demangle(symbol, depth))?;
    rust(symbol).or_else(cpp).unwrap_or_else(|| symbol.to_owned())
}

/// The name, if this is a Rust symbol of either scheme.
pub fn rust(symbol: &str) -> Option<String> {
    // The crate also takes spellings from other systems, which here are plain C names.
    if !symbol.starts_with("_ZN") && !symbol.starts_with("_R") {
        return None;
    }
    let parsed = rustc_demangle::try_demangle(symbol).ok()?;
    Bounded::collect(|name| write!(name, "{parsed:#}"))
}

/// Go's symbols may quote a module's `@v1.2.3`, but have a `/` before it.
fn without_version(symbol: &str) -> &str {
    match symbol.split_once('@') {
        Some((name, version)) if !name.is_empty() && !name.contains('/') && version != "plt" => {
            name
        }
        _ => symbol,
    }
}

#[cfg(test)]
mod tests {
    use super::bounded::MAX_NAME;

    fn demangle(symbol: &str) -> String {
        super::demangle(symbol, true)
    }

    #[test]
    fn names_lose_versions_parameters_and_hashes() {
        for (symbol, name) in [
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("puts@plt", "puts@plt"),
            ("parse.part.0", "parse.part.0"),
            ("RSA_new", "RSA_new"),
            ("_Zebra", "_Zebra"),
            ("example.com/a@v1.F", "example.com/a@v1.F"),
            ("_ZNK4shop4Cart5totalEi.cold", "shop::Cart::total"),
            ("_Z1fILm3ELln2ELc65EEvv", "f<3ul, -2l, (char)65>"),
            ("_ZThn8_N4CartD1Ev", "non-virtual thunk to Cart::~Cart"),
            ("_ZTv0_n24_N4CartD1Ev", "virtual thunk to Cart::~Cart"),
            ("_Z5twiceIiET_S0_@@V1", "twice<int>"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_RNvNtCs1234_4core3fmt5write", "core::fmt::write"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_cut() {
        let mut symbol = "_Z1fI1pIiiE".to_owned();
        for step in "123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ".chars() {
            symbol += &format!("S0_IS{step}_S{step}_E");
        }
        let name = demangle(&(symbol + "Evv"));
        assert!(name.starts_with("f<p<int, int>, p<") && name.ends_with("..."), "{name}");
        assert!(name.len() <= MAX_NAME + 3);
    }

    #[test]
    fn endless_nesting_does_not_overflow_the_stack() {
        let pointers = format!("_Z1fI{}iEvv", "P".repeat(8000));
        assert_eq!(demangle(&pointers), pointers);
        let references = format!("_RINvC1a1f{}uE", "R".repeat(8000));
        assert_eq!(demangle(&references), references);
    }
}
