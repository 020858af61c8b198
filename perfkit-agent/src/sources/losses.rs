//! Turns the kernel's running totals into numbers of lost samples.

/// Raises `reported` to `total`, and returns by how much.
pub fn rise(reported: &mut u64, total: u64) -> u64 {
    let more = total.saturating_sub(*reported);
    *reported += more;
    more
}
