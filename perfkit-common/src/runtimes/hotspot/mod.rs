//! Steps through the frames of code that HotSpot generated: interpreted, compiled, and stubs.
//!
//! All of that code is in blobs in the code cache. A map with a byte for each segment of the cache
//! leads from an address to its blob, whose name tells what it is.

mod frames_x86_64;
mod identify;
mod layout;

pub use frames_x86_64::step;
pub use identify::{identify_blob, identify_method};
pub use layout::{Heap, Layout, MAX_HEAPS, name};
