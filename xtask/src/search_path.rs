//! Where programs are looked for.

use std::env;
use std::path::PathBuf;

/// PATH, and the folders that Debian leaves off an ordinary user's.
pub fn search_path() -> Vec<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).chain(["/usr/sbin".into(), "/sbin".into()]).collect()
}

pub fn on_path(program: &str) -> bool {
    search_path().iter().any(|folder| folder.join(program).is_file())
}
