//! The packets between perfkit and the process that accesses files for it.
//!
//! A request is in postcard's format. Its reply is a [`Reply`], and then any bytes. Either may carry a descriptor.

use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;

use bytemuck::{Pod, Zeroable};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The most bytes in a request, or after a reply. A packet must fit in a socket's buffer.
pub const MAX_BYTES: usize = 64 << 10;
pub const PAGE: usize = 4096;
pub const MAX_PAGES: usize = MAX_BYTES / (PAGE + 1);

/// What shows that a file has been written to.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Pod, Zeroable)]
pub struct Version {
    pub size: u64,
    pub seconds: i64,
    pub nanoseconds: i64,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Stat {
    pub version: Version,
    pub device: u64,
    pub inode: u64,
    pub links: u64,
    pub user: u32,
    pub mode: u32,
}

impl From<&Metadata> for Stat {
    fn from(file: &Metadata) -> Self {
        let (seconds, nanoseconds) = (file.mtime(), file.mtime_nsec());
        Self {
            version: Version { size: file.len(), seconds, nanoseconds },
            device: file.dev(),
            inode: file.ino(),
            links: file.nlink(),
            user: file.uid(),
            mode: file.mode(),
        }
    }
}

/// On the server's standard input. Neither has a reply there.
#[derive(Serialize, Deserialize)]
pub enum Control {
    /// Carries a socket for requests, which gets a thread of its own. That first sends its tid.
    Connect,
    Close(u64),
}

/// The server keeps descriptors under ids that the client chooses.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Keeps an `O_PATH` descriptor, and gives only its device. No `folder` stands for `/`.
    Find {
        id: u64,
        folder: Option<u64>,
        path: Vec<u8>,
        resolve: u64,
    },
    Stat {
        id: u64,
    },
    /// Opens what was found. The file is handed over if it is local, and else takes over the id.
    Open {
        id: u64,
    },
    /// Hands over a file of `/proc`, which can always be closed without waiting.
    OpenProc {
        path: String,
    },
    /// Gives the start of such a file: [`MAX_BYTES`], or fewer if that is all.
    ReadProc {
        path: String,
    },
    ReadLink {
        path: String,
    },
    /// Gives fewer bytes only where the file ends. Without an id, the request carries the file.
    Read {
        id: Option<u64>,
        offset: u64,
        len: usize,
        then_stat: bool,
    },
    /// Of the file that the request carries. Each page is followed by 1, or by 0 if it is unreadable.
    ReadPages {
        offsets: Vec<u64>,
    },
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
pub struct Reply {
    pub errno: i64,
    pub stat: Stat,
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    postcard::to_stdvec(message).map_err(io::Error::other)
}

pub fn decode<T: DeserializeOwned>(packet: &[u8]) -> io::Result<T> {
    postcard::from_bytes(packet).map_err(io::Error::other)
}
