//! From a symbol to the name that people read: no version, parameter list or hash.

mod cpp;

use std::fmt::{self, Write};
use std::io;
use std::time::Duration;

use super::worker::{Channel, Job, Worker};

pub const JOB: Job =
    Job { name: "perfkit-demangle", timeout: Duration::from_secs(2), memory: 64 << 20, serve };
/// Deep enough for real templates, and shallow enough for a stack.
const MAX_DEPTH: u32 = 256;
/// Back-references let a short symbol stand for an endless name, so a longer one is cut.
const MAX_NAME: usize = 8192;
/// The C++ parser backtracks, so a crafted symbol can cost time and memory that are exponential in
/// its depth. Up to this depth, which most real symbols stay within, the cost is small.
const SAFE_DEPTH: u32 = 24;

/// Text that refuses to grow past [`MAX_NAME`], which also ends a demangler's work.
#[derive(Default)]
struct Bounded {
    text: String,
    cut: bool,
}

impl Bounded {
    fn collect(write: impl FnOnce(&mut Self) -> fmt::Result) -> Option<String> {
        let mut name = Self::default();
        let whole = write(&mut name).is_ok();
        let ending = if name.cut { "..." } else { "" };
        (!name.text.is_empty() && (whole || name.cut)).then(|| name.text + ending)
    }
}

impl Write for Bounded {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        self.cut |= self.text.len() + part.len() > MAX_NAME;
        if self.cut {
            return Err(fmt::Error);
        }
        self.text.push_str(part);
        Ok(())
    }
}

#[derive(Default)]
pub struct Demangler {
    /// Started for the first symbol that is deeper than [`SAFE_DEPTH`].
    worker: Option<Worker>,
}

impl Demangler {
    /// A symbol that is neither C++ nor Rust stays as it is. `distrusted` belongs to the symbol's
    /// file: once a symbol has stalled the worker, the deep ones beside it stay mangled.
    pub fn demangle(&mut self, symbol: &str, distrusted: &mut bool) -> String {
        let symbol = without_version(symbol);
        let name = rust(symbol).or_else(|| self.cpp(symbol, distrusted));
        name.unwrap_or_else(|| symbol.to_owned())
    }

    fn cpp(&mut self, symbol: &str, distrusted: &mut bool) -> Option<String> {
        if !symbol.starts_with("_Z") {
            return None;
        }
        let name = cpp::demangle(symbol, SAFE_DEPTH);
        if name.is_some() || *distrusted {
            return name;
        }
        let worker = self.worker.take().map_or_else(|| Worker::start(&JOB), Ok);
        match worker.and_then(|mut worker| Ok((worker.channel.ask(&symbol)?, worker))) {
            Ok((name, worker)) => {
                self.worker = Some(worker);
                name
            }
            Err(error) => {
                log::debug!("cannot demangle {symbol}: {error}");
                *distrusted = true;
                None
            }
        }
    }
}

fn serve(channel: &mut Channel) -> io::Result<()> {
    loop {
        let name = cpp::demangle(&channel.receive::<String>()?, MAX_DEPTH);
        channel.send(&name)?;
    }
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
    use super::*;

    fn demangle(symbol: &str) -> String {
        Demangler::default().demangle(symbol, &mut false)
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
    fn a_symbol_that_stalls_the_parser_costs_only_the_deep_names_of_its_file() {
        let endless = format!("_Z1fI{}!", "C1I".repeat(36));
        let deep = format!("_Z1fI{}iEvv", "P".repeat(40));
        let (mut demangler, mut distrusted) = (Demangler::default(), false);
        assert_eq!(demangler.demangle(&endless, &mut distrusted), endless);
        assert_eq!(demangler.demangle(&deep, &mut distrusted), deep);
        assert_eq!(demangler.demangle("_Z1fv", &mut distrusted), "f");
        assert_eq!(demangler.demangle(&deep, &mut false), format!("f<int{}>", "*".repeat(40)));
    }

    #[test]
    fn endless_nesting_does_not_overflow_the_stack() {
        let pointers = format!("_Z1fI{}iEvv", "P".repeat(8000));
        assert_eq!(demangle(&pointers), pointers);
        let references = format!("_RINvC1a1f{}uE", "R".repeat(8000));
        assert_eq!(demangle(&references), references);
    }
}
