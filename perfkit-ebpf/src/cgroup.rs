//! The walk from a task's cgroup up to the root.

use crate::kernel::{field, read, repeat};

const MAX_DEPTH: u32 = 256;

/// Whether `is_wanted` takes the id of the cgroup of a `css_set`, or of an ancestor. Inner ones
/// come first.
#[inline(always)]
pub fn any_ancestor(set: u64, v1: bool, mut is_wanted: impl FnMut(u64) -> bool) -> bool {
    let mut cgroup: u64 = if v1 {
        read(field!(read::<u64>(field!(set, css_set_perf_event)), css_cgroup))
    } else {
        read(field!(set, css_set_unified))
    };
    repeat(MAX_DEPTH, |_| {
        if is_wanted(read(field!(read::<u64>(field!(cgroup, cgroup_node)), node_id))) {
            return false;
        }
        cgroup = read(field!(cgroup, cgroup_parent));
        cgroup != 0
    });
    cgroup != 0
}
