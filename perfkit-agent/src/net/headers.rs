//! Headers and credentials from files. No message quotes a line, which may hold a secret.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

const LARGEST_FILE: usize = 1 << 20;

pub fn from_file(path: &Path) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (number, line) in (1..).zip(read(path)?.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let header = line.split_once([':', '=']).and_then(|(name, value)| {
            Some((HeaderName::try_from(name.trim()).ok()?, secret(value.trim())?))
        });
        let wrong = || format!("{}, line {number}: expected `Name: value`", path.display());
        let (name, value) = header.with_context(wrong)?;
        headers.try_append(name, value).with_context(wrong)?;
    }
    Ok(headers)
}

pub fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

pub fn read(path: &Path) -> Result<String> {
    let read = || crate::small_file::text(File::open(path)?, LARGEST_FILE);
    read().with_context(|| format!("cannot read {}", path.display()))
}
