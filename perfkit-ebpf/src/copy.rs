//! Copies the rest of a stack for the agent, at a bounded rate.

use perfkit_common::message::{Header, PAGE_BYTES, Unfinished, kind};

use crate::kernel::{self, config, field, read, read_user, repeat};
use crate::mapping::AddressSpace;

/// Registers that an epilogue has popped are still found here, below the stack pointer.
const RED_ZONE: u64 = 128;
/// A large frame may be mostly pages that were never touched, and those are not copied.
const MAX_PAGES_SCANNED: u32 = 2048;
/// Each page takes this long to earn, which holds copying to a few percent of a CPU.
const NANOSECONDS_A_PAGE: u64 = 20_000;
/// How much may be earned in advance.
const BURST_NANOSECONDS: u64 = 200_000_000;

pub struct Copier {
    /// The time by which all pages so far will have been earned.
    paid_until: u64,
    address: u64,
    end: u64,
    pages: u32,
}

impl Copier {
    /// Sends the pages from the walk's stack pointer up, unless that is over the limit.
    #[inline(always)]
    pub fn send(&mut self, state: &mut Unfinished, space: &mut AddressSpace) {
        let header = &state.sample.header;
        self.paid_until = self.paid_until.max(header.time);
        let too_fast = self.paid_until - header.time > BURST_NANOSECONDS;
        // The last quarter of the buffer is kept for finished samples.
        let over_limit = (too_fast && config!(always_copy) == 0)
            || kernel::unread_bytes() > config!(ring_bytes) / 4 * 3;
        state.over_limit = over_limit.into();
        if over_limit {
            return;
        }
        let sp = state.walk.sp;
        // With no mapping at `sp`, the thread is about to grow its stack.
        self.end = read(field!(space.mm, mm_start_stack));
        if space.find(sp, &mut state.mapping) != 0
            && !(sp < self.end && self.end <= state.mapping.end)
        {
            self.end = state.mapping.end;
        }
        self.address = sp.wrapping_sub(RED_ZONE) & !(PAGE_BYTES as u64 - 1);
        self.pages = 0;
        repeat(MAX_PAGES_SCANNED, |_| {
            let page = Header { kind: kind::PAGE, ..*header };
            if read_user(&mut 0u8, self.address) && kernel::send_page(page, self.address) {
                self.pages += 1;
                self.paid_until += NANOSECONDS_A_PAGE;
            }
            self.address = self.address.wrapping_add(PAGE_BYTES as u64);
            self.address <= self.end.wrapping_sub(1) && self.pages < config!(copy_pages)
        });
    }
}
