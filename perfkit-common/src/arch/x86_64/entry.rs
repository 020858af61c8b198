//! A thread's user registers, while it is on its way into the kernel or out of it.
//!
//! The kernel saves them at the top of the thread's kernel stack. Only an NMI can interrupt the code
//! that does so (`arch/x86/entry/entry_64.S`), and it finds there what an earlier entry left.

use core::ops::Range;

/// `struct pt_regs`, word by word. It is pushed last word first.
pub type Registers = [u64; 21];

pub const BP: usize = 4;
pub const BX: usize = 5;
pub const CX: usize = 11;
pub const IP: usize = 16;
pub const CS: usize = 17;
pub const SP: usize = 19;

/// With five levels of page tables, and so with four too.
const KERNEL_START: u64 = 0xff00_0000_0000_0000;
/// `cpu_entry_area`, which holds the stacks that are used before the thread's own.
const ENTRY_AREA: Range<u64> = 0xffff_fe00_0000_0000..0xffff_fe80_0000_0000;

/// Some registers of the kernel code that was interrupted.
#[derive(Clone, Copy)]
pub struct Interrupted {
    pub sp: u64,
    pub bp: u64,
    pub bx: u64,
    pub cx: u64,
}

/// Corrects `saved`, as read from `address`, in those registers that an unwind starts from. Returns
/// false if they cannot be known.
#[inline(always)]
pub fn recover(saved: &mut Registers, address: u64, live: Interrupted) -> bool {
    if live.sp < KERNEL_START {
        // Just after `syscall` or just before `sysret`, which keep the user's `ip` in `cx`.
        (saved[IP], saved[SP], saved[BP], saved[BX]) = (live.cx, live.sp, live.bp, live.bx);
        return true;
    }
    // The words below the stack pointer are yet to be pushed, or have been popped.
    let unsaved = live.sp.wrapping_sub(address) / 8;
    if unsaved > saved.len() as u64 {
        return !ENTRY_AREA.contains(&live.sp);
    }
    if unsaved > BP as u64 {
        saved[BP] = live.bp;
    }
    if unsaved > BX as u64 {
        saved[BX] = live.bx;
    }
    unsaved <= IP as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    const ADDRESS: u64 = 0xffff_c900_0001_3f58;
    const USER_SP: u64 = 0x7ffc_0000_1000;

    #[test]
    fn no_step_of_a_system_call_s_entry_gives_the_registers_of_the_last_one() {
        let mut user: Registers = core::array::from_fn(|index| 100 + index as u64);
        (user[SP], user[CX]) = (USER_SP, user[IP]);
        let needed = |registers: Registers| [IP, SP, BP, BX].map(|index| registers[index]);
        let at = |sp, mut saved| {
            let live = Interrupted { sp, bp: user[BP], bx: user[BX], cx: user[CX] };
            recover(&mut saved, ADDRESS, live).then(|| needed(saved))
        };
        let mut saved = [7; 21];
        assert_eq!(at(USER_SP, saved), Some(needed(user)));
        assert_eq!(at(0xffff_fe00_0000_2ff0, saved), None);
        assert_eq!(at(ADDRESS + 21 * 8, saved), None);
        for index in (0..21).rev() {
            saved[index] = user[index];
            let found = at(ADDRESS + index as u64 * 8, saved);
            assert_eq!(found, (index <= IP).then_some(needed(user)), "{index}");
        }
    }

    #[test]
    fn deeper_in_the_kernel_and_on_an_interrupt_s_stack_the_saved_ones_count() {
        for sp in [ADDRESS, ADDRESS - 8, 0xffff_c900_0080_0f00] {
            let mut saved = [7; 21];
            assert!(recover(&mut saved, ADDRESS, Interrupted { sp, bp: 1, bx: 2, cx: 3 }));
            assert_eq!(saved, [7; 21]);
        }
    }
}
