//! Copies the rest of a stack for the agent, at a bounded rate.

use core::mem::offset_of;

use perfkit_common::arch::NATIVE;
use perfkit_common::copy_time::CopyTime;
use perfkit_common::frame::mix;
use perfkit_common::message::{Header, Page, Unfinished, kind};

use crate::block::PAGE;
use crate::counters;
use crate::kernel::{self, config, field, read, read_user, repeat};
use crate::mapping::AddressSpace;
use crate::ring::{self, is_crowded};

/// A saved register may lie this far below the stack pointer, as one that an epilogue has popped does.
const BELOW_STACK: u64 = 128;
/// A large frame may be mostly pages that are untouched or blank, and those are not copied.
const MAX_PAGES_SCANNED: u32 = 2048;
/// The most pages of a thread's own stack.
const OWN_PAGES: u32 = 256;
/// Nothing says where a coroutine's stack or an alternate one ends, so less is copied of it.
const OTHER_PAGES: u32 = 32;
/// The pages of a stack that is only reached through a frame pointer.
const LINKED_PAGES: u32 = 8;
const MAX_LINKS: u32 = 128;
/// Rate limit: one page in this time, which holds copying to a tenth of a CPU.
const NANOSECONDS_A_PAGE: u64 = 10_000;
/// The burst that the rate limit allows.
const BURST_NANOSECONDS: u64 = 1_000_000_000;

pub struct Copier {
    /// Rate limit: no copies while this is more than a burst ahead of the clock.
    limited_until: u64,
    time: CopyTime,
    /// When the copy under way has to stop.
    deadline: u64,
    address: u64,
    end: u64,
    pages_left: u32,
    page: Page,
    hash: u64,
    any_bits: u64,
    /// The hash of the last page that was sent for each slot.
    sent: [u64; Page::SLOTS],
}

impl Copier {
    /// Sends the pages that the rest of the walk may need, unless that is over the limit.
    #[inline(never)]
    pub fn send(&mut self, state: &mut Unfinished, space: &mut AddressSpace) {
        let header = &state.sample.header;
        self.limited_until = self.limited_until.max(header.time);
        let too_fast = self.limited_until - header.time > BURST_NANOSECONDS;
        let over_limit = (too_fast && config!(always_copy) == 0) || is_crowded();
        state.over_limit = over_limit.into();
        if over_limit {
            return;
        }
        self.page.header = Header { kind: kind::PAGE, ..*header };
        let sample =
            counters::of(header.cpu, state.sample.key.event).map_or(0, |counters| counters.runs);
        let start = kernel::now();
        self.deadline =
            start.saturating_add(self.time.allowance(sample, config!(copy_nanoseconds)));
        let sp = state.walk.sp;
        let task = kernel::current_task();
        // The C library puts a thread's control block above its stack.
        let is_main = state.sample.key.pid == state.sample.key.tid;
        let block: u64 = read(field!(task, task_thread_pointer));
        let main: u64 = read(field!(space.mm, mm_start_stack));
        // With no mapping at `sp`, the main thread is about to grow its stack.
        let end = if space.find(sp, &mut state.mapping) == 0 { main } else { state.mapping.end };
        let holds = |top: u64| sp < top && top <= end;
        self.address = sp.wrapping_sub(BELOW_STACK);
        (self.end, self.pages_left) = match () {
            () if holds(main) => (main, OWN_PAGES),
            // The main thread's block is in mapped memory, which an alternate stack may adjoin.
            () if !is_main && holds(block) && block - sp <= u64::from(MAX_PAGES_SCANNED) * PAGE => {
                (block, OWN_PAGES)
            }
            () => (end, OTHER_PAGES),
        };
        let on_own_stack = self.pages_left == OWN_PAGES;
        self.send_pages();
        let sampled = &state.walk.registers;
        self.follow_links(sampled[NATIVE.frame_pointer()], sp, sampled[NATIVE.stack_pointer()]);
        if !on_own_stack {
            // A signal handler on an alternate stack leads back to the thread's own.
            self.end = if is_main { main } else { block };
            self.address = self.end.wrapping_sub(u64::from(OTHER_PAGES) * PAGE);
            self.pages_left = OTHER_PAGES + 1;
            self.send_pages();
        }
        state.over_limit = self.must_stop().into();
        self.time.spend(kernel::now().wrapping_sub(start));
    }

    #[inline(always)]
    fn must_stop(&self) -> bool {
        kernel::now() >= self.deadline || is_crowded()
    }

    /// Where a chain of frame pointers leaves the pages just sent, as Go's does between a system
    /// stack and a goroutine's, sends some pages from there.
    #[inline(always)]
    fn follow_links(&mut self, frame_pointer: u64, sp: u64, first_sp: u64) {
        let sent_up_to = self.address;
        self.address = frame_pointer;
        repeat(MAX_LINKS, |_| {
            let here = self.address;
            let near = |sp: u64| here.wrapping_sub(sp) < u64::from(OTHER_PAGES) * PAGE;
            let next = &mut self.page.address;
            if !read_user(next, here) {
                return false;
            }
            let rises = next.wrapping_sub(here).wrapping_sub(1) < PAGE * 16;
            if (sp..sent_up_to).contains(&here) || (near(first_sp) && !near(sp) && rises) {
                self.address = *next;
                return true;
            }
            if rises || *next == 0 {
                (self.end, self.pages_left) = (here + u64::from(LINKED_PAGES) * PAGE, LINKED_PAGES);
            }
            false
        });
        self.send_pages();
    }

    /// Sends the pages from `address` to `end`, and leaves none to send.
    #[inline(never)]
    fn send_pages(&mut self) {
        self.address &= !(PAGE - 1);
        repeat(MAX_PAGES_SCANNED, |_| {
            if self.address >= self.end || self.pages_left == 0 || self.must_stop() {
                return false;
            }
            self.page.address = self.address;
            if read_user(&mut self.page.words, self.address) {
                self.send_page();
            }
            self.limited_until += NANOSECONDS_A_PAGE;
            self.address = self.address.wrapping_add(PAGE);
            true
        });
        self.pages_left = 0;
    }

    /// The outer pages of a deep stack seldom change, and their contents are sent only once.
    #[inline(always)]
    fn send_page(&mut self) {
        self.hash = config!(seed) ^ Page::epoch(self.page.header.time);
        self.any_bits = 0;
        repeat(32, |part| {
            let words = &self.page.words[part as usize % 32 * 16..][..16];
            self.hash = words.iter().fold(self.hash, |hash, &word| mix(hash, word));
            self.any_bits |= words.iter().fold(0, |any, word| any | word);
            true
        });
        let sent = &mut self.sent[Page::slot(self.address)];
        let len = if *sent == self.hash { offset_of!(Page, words) } else { size_of::<Page>() };
        if self.any_bits != 0 && ring::send(&self.page, len, false) {
            *sent = self.hash;
            self.pages_left -= 1;
        }
    }
}
