//! Stacks that are built call by call, on each architecture.

use bytemuck::Zeroable;

use super::Architecture::{self, Aarch64, X86_64};
use super::aarch64::rule::{self, Place};
use crate::frame::{FileId, Frame, FrameLocation, mix};
use crate::reason::{End, Truncation};
use crate::unwind::{Kind, Rule, Saved, Step, UnwindSource, UnwindState};

pub const STACK: u64 = 0x7000;
const ADDRESS_BITS: u32 = 39;

/// Function `n` spans the 0x100 bytes from `0x100 * (n + 1)`, and the last has no caller.
pub struct Process {
    pub architecture: Architecture,
    pub rules: Vec<Rule>,
    pub stack: Vec<u64>,
    /// What precedes every address.
    pub code: u64,
}

impl UnwindSource for Process {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        let rule = self.rules.get((address as usize / 0x100).wrapping_sub(1));
        let rule = rule.ok_or(End::truncated(Truncation::BadReturnAddress))?;
        Ok((Frame::file(FileId(1), address), *rule))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        self.stack.get(address.checked_sub(STACK)? as usize / 8).copied()
    }

    fn code_before(&mut self, _: u64) -> Option<u64> {
        Some(self.code)
    }

    fn address_mask(&self) -> u64 {
        (1 << ADDRESS_BITS) - 1
    }
}

impl Process {
    pub fn new(architecture: Architecture, rules: &[Rule], stack: &[u64]) -> Self {
        let code = match architecture {
            X86_64 => 0xe8 << 24,
            Aarch64 => 0x94 << 56,
        };
        Self {
            architecture,
            rules: [rules, &[Rule::OUTERMOST]].concat(),
            stack: stack.into(),
            code,
        }
    }

    pub fn unwind(mut self, registers: &[(u8, u64)], ip: u64) -> (Vec<u64>, End) {
        let (architecture, mut walk) = (self.architecture, UnwindState::zeroed());
        walk.registers[architecture.stack_pointer()] = STACK;
        for &(number, value) in registers {
            walk.registers[usize::from(number)] = value;
        }
        walk.start(architecture, ip);
        let offset = |frame: Frame| match frame.location() {
            FrameLocation::File { offset, .. } => offset,
            other => panic!("{other:?}"),
        };
        let mut frames = Vec::new();
        while frames.len() < 100 {
            match walk.step(architecture, &mut self) {
                Step::Frame(frame) => frames.push(offset(frame)),
                Step::Last(frame, end) => return ([frames, vec![offset(frame)]].concat(), end),
                Step::Skip => {}
                Step::Stop(end) => return (frames, end),
            }
        }
        (frames, End::truncated(Truncation::TooDeep))
    }
}

fn generator(mut seed: u64) -> impl FnMut(u64) -> u64 {
    move |below| {
        seed = mix(seed, 0x1234_5678);
        seed % below
    }
}

/// Runs a random chain of calls downwards from the top of the stack. Each function has a frame of a
/// random size, and some count it from their frame pointer and move the stack pointer at will.
fn call_chain(architecture: Architecture, seed: u64) -> (Process, Vec<(u8, u64)>, Vec<u64>) {
    let mut random = generator(seed);
    let [sp_number, fp_number, other_number] =
        [architecture.stack_pointer(), architecture.frame_pointer(), architecture.other_register()]
            .map(|it| it as u8);
    let depth = 1 + random(20);
    let mut stack = Vec::from_iter((0..1 << 14).map(|_| 0xbad0_0000 + random(1 << 16)));
    let (mut sp, mut fp, mut link) = (STACK + 8 * stack.len() as u64, 0, 0);
    let (mut rules, mut frames) = (Vec::new(), Vec::new());
    for function in (0..depth).rev() {
        let returns_to = 0x100 * (function + 2) + 4 + 4 * random(60);
        frames.push(returns_to - 1);
        let (cfa, size) = (sp, 16 * (1 + random([4, 300][function as usize % 2])));
        if architecture == Aarch64 && function == 0 && random(2) == 0 {
            (sp, link) = (sp - size, returns_to);
            rules.push(rule::new(
                Kind::Offset,
                sp_number,
                size as i32,
                Place::Unchanged,
                Place::Unchanged,
            ));
            break;
        }
        let is_low = architecture == Aarch64 && random(2) == 0;
        let (record, by_frame_pointer) = (if is_low { size } else { 16 }, random(3) == 0);
        let signature = if architecture == Aarch64 { random(1 << 16) << ADDRESS_BITS } else { 0 };
        let slot = (cfa - record - STACK) as usize / 8;
        (stack[slot], stack[slot + 1]) = (fp, returns_to | signature);
        (sp, fp) = match by_frame_pointer {
            true => (cfa - size - 16 * random(20), cfa - record),
            false => (cfa - size, random(1 << 30)),
        };
        let (base, offset) = if by_frame_pointer { (fp_number, record) } else { (sp_number, size) };
        let at = |distance| Place::At(distance - record as i64);
        rules.push(match architecture {
            X86_64 => {
                Rule::new(Kind::Offset, base, offset as i32, 0).saving(Saved(-2), Saved::UNCHANGED)
            }
            Aarch64 => rule::new(Kind::Offset, base, offset as i32, at(0), at(8)),
        });
    }
    frames.push(0x100);
    rules.reverse();
    frames.reverse();
    let registers = vec![(sp_number, sp), (fp_number, fp), (other_number, link)];
    (Process::new(architecture, &rules, &stack), registers, frames)
}

#[test]
fn any_chain_of_calls_is_found_again() {
    for architecture in Architecture::ALL {
        for seed in 0..500 {
            let (process, registers, frames) = call_chain(architecture, seed);
            let found = process.unwind(&registers, 0x100);
            assert_eq!(found, (frames, End::COMPLETE), "{architecture:?}, seed {seed}");
        }
    }
}

#[test]
fn random_rules_and_stacks_give_only_frames_in_code() {
    let mut random = generator(1);
    for architecture in Architecture::ALL {
        for _ in 0..20_000 {
            let rules = [(); 4].map(|()| Rule(random(!0) & (random(!0) | 0x3f_ffff_ffff)));
            let stack =
                [(); 80].map(|()| [0x180, 0x280, STACK + 16, 0, u64::MAX][random(5) as usize]);
            let registers = [
                (architecture.frame_pointer(), STACK),
                (architecture.other_register(), random(!0)),
            ];
            let process = Process::new(architecture, &rules, &stack);
            let (frames, _) = process.unwind(&registers.map(|it| (it.0 as u8, it.1)), 0x100);
            assert!(frames.iter().all(|frame| (0x100..0x600).contains(frame)));
        }
    }
}
