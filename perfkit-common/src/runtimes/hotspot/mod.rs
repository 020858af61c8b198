//! Steps through the frames of code that HotSpot generated: interpreted, compiled, and stubs.
//!
//! All of that code is in blobs in the code cache. A map with a byte for each segment of the cache
//! leads from an address to its blob, whose name tells what it is.

mod frame;
mod identify;
mod layout;
mod step;

pub(crate) use frame::{Blob, Caller, MAX_ARGUMENTS, MAX_FRAME};
pub use identify::{identify_blob, identify_method};
pub use layout::{Heap, Layout, MAX_HEAPS, name};
pub use step::step;
