//! Programs and libraries that some process has mapped: their headers, unwind tables and names.
//!
//! Such a file is hostile input. perfkit itself only opens it, through `access`, and checks the
//! answers of the `service`, whose worker runs the code in `parse` without any privileges.

pub mod access;
mod binary;
pub mod cache;
mod elf;
mod id;
pub mod mappings;
mod parse;
pub mod probeable;
mod raw_file;
mod read_set;
mod root;
mod service;
pub mod symbols;
mod table;

pub use access::{NAME_ONLY, Version};
pub use binary::Binary;
pub use elf::{Elf, Function, ProbePoints, Section};
pub use root::{Root, regular};
pub use table::{Row, Unwinding};

/// If this process was started as one of perfkit's children, does its job and returns true.
pub fn serve_if_child() -> bool {
    access::serve_if_server() || service::serve_if_worker()
}

/// Ends the children, and writes what the cache has yet to keep.
pub fn finish() {
    service::stop();
    access::stop();
    cache::flush();
}

#[cfg(test)]
pub mod tests {
    use std::fs::File;
    use std::io::Write;
    use std::path::Path;

    use super::*;

    pub fn open(path: impl AsRef<Path>) -> Binary {
        let file = File::open(&path).unwrap();
        let metadata = file.metadata().unwrap();
        Binary::open(path.as_ref().display().to_string(), file, &metadata)
    }

    #[test]
    fn a_program_has_its_entry_point_in_its_text() {
        let binary = open("/proc/self/exe");
        let elf = binary.elf();
        let text = elf.section(".text").unwrap();
        let (offset, _) = elf.locate(elf.entry).unwrap();
        assert!((text.offset..text.offset + text.size).contains(&offset));
        assert_eq!(elf.address_of(offset), Some(elf.entry));
    }

    #[test]
    fn a_file_that_is_rewritten_has_no_contents() {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(b"before").unwrap();
        let binary = open(file.path());
        assert_eq!(binary.read(0, 6).unwrap(), b"before");
        assert_eq!(binary.read(1, u64::MAX), None);
        file.write_all(b"after").unwrap();
        assert_eq!(binary.read(0, 6), None);
    }
}
