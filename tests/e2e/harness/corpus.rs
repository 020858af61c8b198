//! The files of other projects, which are kept beside the repository.

use std::io::Write;
use std::path::Path;

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared");

/// `None`, with a notice, only if `../shared` is absent as a whole.
pub fn public_corpus() -> Option<String> {
    if !Path::new(SHARED).exists() {
        let thread = std::thread::current();
        let name = thread.name().unwrap_or("a test");
        let _ = writeln!(std::io::stderr(), "skipping {name}: there is no {SHARED}");
        return None;
    }
    Some(format!("{SHARED}/corpus/public"))
}
