//! The limit on what a record unpacks to, and the error of a file that is past a limit.

/// What one compressed record, or one update of perfkit's tables, may unpack to.
pub const MAX_UNPACKED: usize = 256 << 20;

/// A limit that the file is past. Unlike damage, it leaves no result.
#[derive(Debug)]
pub struct TooLarge(pub String);

impl TooLarge {
    pub fn unpacked() -> Self {
        let limit = MAX_UNPACKED >> 20;
        Self(format!("a compressed record unpacks to more than the limit of {limit} MiB"))
    }
}

impl std::fmt::Display for TooLarge {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.write_str(&self.0)
    }
}
