//! The names of a store's files: `date=YYYY-MM-DD/HOST_FIRST_LAST_HASH.parquet`.

use anyhow::Result;
use sha2::{Digest, Sha256};

pub const SECOND: u64 = 1_000_000_000;
const LONGEST_HOST: usize = 100;

/// `start` and `end` are in Unix nanoseconds. The hash keeps writers apart with no coordination.
pub fn of(host: &str, start: u64, end: u64, content: &[u8]) -> Result<String> {
    let (first, last) = (start / SECOND, end.div_ceil(SECOND));
    let date = jiff::Timestamp::from_second(first as i64)?.strftime("%Y-%m-%d");
    let hash = hex::encode(&Sha256::digest(content)[..8]);
    Ok(format!("date={date}/{}{first}_{last}_{hash}.parquet", prefix(host)))
}

/// How the names of a host's files start, and no other host's.
pub fn prefix(host: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-.".contains(letter);
    if host.len() <= LONGEST_HOST && host.chars().all(is_plain) && !host.starts_with('.') {
        return format!("{host}_");
    }
    let kept = host.chars().filter(char::is_ascii_alphanumeric).take(LONGEST_HOST);
    format!("{}--{}_", String::from_iter(kept), hex::encode(&Sha256::digest(host)[..8]))
}

/// When the file's last interval ends, in Unix seconds, if the name is that of a store's file.
pub fn end(name: &str) -> Option<u64> {
    parts(name).map(|(_, _, last)| last)
}

/// The host as names spell it, and the Unix seconds between which the file's intervals lie.
pub fn parts(name: &str) -> Option<(&str, u64, u64)> {
    let parts = Vec::from_iter(name.rsplit('/').next()?.strip_suffix(".parquet")?.split('_'));
    let [host, first, last, hash] = parts[..] else { return None };
    hex::decode_to_slice(hash, &mut [0; 8]).ok()?;
    Some((host, first.parse().ok()?, last.parse().ok()?))
}

/// When a folder's day starts, in Unix nanoseconds.
pub fn midnight(folder: &str) -> Option<i128> {
    let date = folder.trim_end_matches('/').strip_prefix("date=")?;
    format!("{date}T00:00:00Z").parse().ok().map(jiff::Timestamp::as_nanosecond)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_host_and_the_time() {
        let start = 1_790_000_000 * SECOND + 5;
        let name = of("web-1.eu", start, start + 10 * SECOND, b"").unwrap();
        assert_eq!(name, "date=2026-09-21/web-1.eu_1790000000_1790000011_e3b0c44298fc1c14.parquet");
        assert_eq!((end(&name), end("date=2026-09-21/notes.parquet")), (Some(1_790_000_011), None));
    }

    #[test]
    fn odd_hosts_get_safe_names_of_their_own() {
        let hosts = ["ab", "a_b", "a/b", "../ab", ".ab", "_ab", "é", &"a".repeat(300)].map(prefix);
        for (index, name) in hosts.iter().enumerate() {
            assert!(!name.starts_with(['.', '_']) && name.len() < 130, "{name}");
            assert_eq!(name.find(['/', '_']), Some(name.len() - 1), "{name}");
            assert!(!hosts[..index].contains(name), "{name}");
        }
    }
}
