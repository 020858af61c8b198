//! The bytes of requests and answers.

use std::io::{Read, Write};

use anyhow::Result;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;

pub const LONGEST_ANSWER: usize = 64 << 10;
const LONGEST_MESSAGE: u64 = 16 << 20;

pub fn gzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut gzip = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes)?;
    Ok(gzip.finish()?)
}

pub fn gunzip(bytes: &[u8]) -> Result<Vec<u8>> {
    let mut plain = Vec::new();
    GzDecoder::new(bytes).take(LONGEST_MESSAGE).read_to_end(&mut plain)?;
    Ok(plain)
}

/// The start of what a server said, for a message.
pub fn excerpt(answer: &[u8]) -> String {
    String::from_utf8_lossy(&answer[..answer.len().min(200)]).into_owned()
}
