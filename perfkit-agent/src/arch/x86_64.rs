//! The numbers are in `arch/x86/include/uapi/asm/perf_regs.h`.

use perfkit_common::unwind::UnwindState;

/// As `uname` spells it.
pub const ARCHITECTURE: &str = "x86_64";
/// For `sample_regs_user`: the general registers and the instruction pointer.
pub const USER_REGISTERS: u64 = 0xff_01ff;
/// perf's number for each DWARF register.
const REGISTERS: [u32; 16] = [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23];
const IP: u32 = 8;

/// Where an unwind starts, given the registers of a sample and the mask of those that it has.
pub fn user_registers(registers: &[u8], mask: u64) -> Option<UnwindState> {
    let register = |number: u32| {
        let index = (mask & ((1 << number) - 1)).count_ones() as usize;
        let word = registers.as_chunks().0.get(index).filter(|_| mask >> number & 1 != 0);
        word.copied().map(u64::from_le_bytes)
    };
    let mut state: UnwindState = bytemuck::Zeroable::zeroed();
    state.registers = REGISTERS.map(|number| register(number).unwrap_or(0));
    state.start(register(IP)?);
    Some(state)
}
