//! Leaves generated code that keeps no frame pointer, where the code that calls it is known.

use super::{Extent, Thread};
use crate::arch::NATIVE;
use crate::unwind::{Kind, UnwindState};

/// The slot of the nearest return address into `callers`, among so many bytes of the stack, or 0.
/// `found` is memory to work in.
#[inline(always)]
pub fn return_slot<T: Thread>(
    walk: &UnwindState,
    callers: Extent,
    bytes: u32,
    found: &mut u64,
    thread: &mut T,
) -> u64 {
    *found = 0;
    T::repeat(if NATIVE.pushes_return_address() { bytes / 16 } else { 0 }, |index| {
        // The stack is aligned just before a call.
        let slot = (walk.sp | 8).wrapping_add(u64::from(index) * 16);
        let address = thread.slot(slot);
        if callers.contains(address)
            && thread.code_before(address).is_none_or(|code| NATIVE.ends_in_call(code))
        {
            *found = slot;
        }
        *found == 0
    });
    *found
}

/// Moves to the return address in `slot`. The caller's frame pointer is at `saved_at`, unless that is 0.
#[inline(always)]
pub fn leave(walk: &mut UnwindState, slot: u64, saved_at: u64, thread: &mut impl Thread) {
    walk.return_to(thread.slot(slot), slot.wrapping_add(8), saved_at, Kind::Offset);
}
