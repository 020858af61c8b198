//! Steps through the frames of code that HotSpot generated: interpreted, compiled, and stubs.
//!
//! All of that code is in blobs in the code cache. A map with a byte for each segment of the cache
//! leads from an address to its blob, whose name tells what it is.

mod frame;
mod frozen;
mod identify;
mod layout;
mod references;
mod step;

pub(crate) use frame::{Blob, CALLER_SP, Caller, MAX_ARGUMENTS, MAX_FRAME, METHOD};
use frozen::FrozenFrames;
pub use identify::{identify_blob, identify_method};
pub use layout::{CodeCache, Continuations, Heap, Layout, MAX_HEAPS, References, name};
pub use step::Cursor;
