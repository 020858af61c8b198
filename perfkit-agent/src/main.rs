//! perfkit: a Linux profiler that unwinds and counts stacks in the kernel.

mod profile;

fn main() {}
