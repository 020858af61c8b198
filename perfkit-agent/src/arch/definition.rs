//! What an architecture has to define.

use std::ops::Range;

use perfkit_common::arch::Architecture;
use perfkit_common::unwind::{Rule, UnwindState};

use super::{Code, Description, Excerpt, GoFunction};

/// Pieces of code, each with its address, in order.
pub type Pieces<'a> = [(u64, &'a [u8])];
pub type Rules = Vec<(Range<u64>, Rule)>;

/// A call or a jump.
pub struct Transfer {
    /// The address after it.
    pub end: u64,
    pub is_call: bool,
    /// `None` if it is computed.
    pub target: Option<u64>,
}

pub struct Definition {
    pub architecture: Architecture,
    /// As `uname` spells it.
    pub name: &'static str,

    /// perf's number for each DWARF register, and for the instruction pointer.
    pub perf_registers: &'static [u32],
    pub perf_instruction_pointer: u32,
    /// The field of the kernel's structures that has a thread's thread pointer.
    pub thread_pointer: &'static str,
    /// The tracepoint in the interrupt that a CPU raises for itself, and how the name of the
    /// outermost kernel function of that interrupt ends.
    pub self_interrupt: &'static str,
    pub self_interrupt_entry: &'static str,

    pub elf_machine: u16,
    /// The types of the relocations that add the load address, that fill a slot with a symbol's
    /// address, and that fill one by calling a resolver.
    pub relative_relocation: u32,
    pub slot_relocations: [u32; 2],
    pub resolver_relocation: u32,
    /// The slot that a PLT stub jumps through, if the code at an address starts with one.
    pub stub_slot: fn(u64, &[u8]) -> Option<u64>,
    pub longest_stub: usize,
    /// Whether labels that start with `$` only tell code from data.
    pub has_mapping_symbols: bool,

    pub dwarf_vendor: gimli::Vendor,
    pub described_rule: fn(&Description<'_, '_>) -> Rule,
    /// Inserts rules for code that may have no description.
    pub supply_rules: fn(&Excerpt, &mut dyn Code),
    /// Replaces the descriptions that are wrong.
    pub correct_rules: fn(&Excerpt, &mut dyn Code),
    pub go_rules: fn(&GoFunction, &mut dyn Code),
    /// Works out rules from what instructions do to the stack.
    pub infer_rules: fn(&Pieces<'_>) -> Rules,
    pub instruction_alignment: u64,
    /// A shorter gap between two descriptions is padding.
    pub shortest_function: u64,
    /// The calls and the jumps in some code.
    pub transfers: fn(u64, &[u8]) -> Vec<Transfer>,
}

impl Definition {
    /// For `sample_regs_user`: all that an unwind may need.
    pub fn perf_mask(&self) -> u64 {
        let numbers = self.perf_registers.iter().chain([&self.perf_instruction_pointer]);
        numbers.map(|number| 1 << number).sum()
    }

    /// The second register that rules follow. Where that is a link register, perf records it alone
    /// beside a chain of frame pointers.
    pub fn other_register(&self, registers: &[u8], mask: u64) -> Option<u64> {
        perf_register(registers, mask, self.perf_registers[self.architecture.other_register()])
    }

    /// Where an unwind starts, given the registers of a sample and the mask of those that it has.
    pub fn user_registers(&self, registers: &[u8], mask: u64) -> Option<UnwindState> {
        let register = |number| perf_register(registers, mask, number);
        let mut state: UnwindState = bytemuck::Zeroable::zeroed();
        for (value, &number) in state.registers.iter_mut().zip(self.perf_registers) {
            *value = register(number).unwrap_or(0);
        }
        state.start(self.architecture, register(self.perf_instruction_pointer)?);
        Some(state)
    }
}

fn perf_register(registers: &[u8], mask: u64, number: u32) -> Option<u64> {
    let index = (mask & ((1 << number) - 1)).count_ones() as usize;
    let word = registers.as_chunks().0.get(index).filter(|_| mask >> number & 1 != 0);
    word.copied().map(u64::from_le_bytes)
}
