//! Reads a file that the user names, and that should be short.

use std::io::Read;

use anyhow::{Context, Result, ensure};

/// Its text, without a byte order mark.
pub fn text(file: impl Read, most_bytes: usize) -> Result<String> {
    let mut bytes = Vec::new();
    file.take(most_bytes as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= most_bytes, "it is over the {} KiB allowed", most_bytes >> 10);
    let text = str::from_utf8(&bytes).context("it is not UTF-8; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
