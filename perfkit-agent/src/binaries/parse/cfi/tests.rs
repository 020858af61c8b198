//! Compiled tables against gimli's own evaluation, and against damaged files.

use std::path::{Path, PathBuf};
use std::process::Command;

use bytemuck::Zeroable;
use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EvaluationResult, LittleEndian, RegisterRule,
    UnwindSection, Value, X86_64,
};
use perfkit_common::frame::Frame;
use perfkit_common::reason::End;
use perfkit_common::unwind::{Kind, Rule, Saved, UnwindSource, UnwindState};

use super::rules_x86_64::Bytes;
use super::*;
use crate::profile::Map;

pub fn open(path: &Path) -> ElfFile {
    ElfFile::from_bytes(std::fs::read(path).unwrap())
}

pub fn compile(binary: &ElfFile, chunk: u64) -> Vec<Row> {
    Compiler::load(binary).compile(binary, chunk, Unwinding::Tables)
}

pub fn library(name: &str) -> PathBuf {
    let output = Command::new("gcc").arg(format!("-print-file-name={name}")).output();
    String::from_utf8(output.expect("this test needs gcc").stdout).unwrap().trim().into()
}

/// Memory in which every word differs, and code that has one rule.
struct Imagined(Rule);

fn word_at(address: u64) -> u64 {
    1 << 46 | address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 24 << 3
}

impl UnwindSource for Imagined {
    fn code(&mut self, address: u64) -> Result<(Frame, Rule), End> {
        Ok((Frame::address(address), self.0))
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        Some(word_at(address))
    }

    fn code_before(&mut self, _: u64) -> Option<u64> {
        None
    }
}

/// `registers` ends with the instruction pointer.
fn evaluate(expression: gimli::Expression<Bytes<'_>>, registers: &[u64]) -> u64 {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = expression.evaluation(encoding);
    let mut state = evaluation.evaluate();
    loop {
        state = match state.unwrap() {
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(registers[register.0 as usize]))
            }
            EvaluationResult::RequiresMemory { address, .. } => {
                evaluation.resume_with_memory(Value::Generic(word_at(address)))
            }
            _ => return evaluation.value_result().unwrap().to_u64(!0).unwrap(),
        }
    }
}

/// Requires that a step by `rule` arrives where gimli's row does.
fn compare(rule: Rule, row: &gimli::UnwindTableRow<usize>, frames: &EhFrame<Bytes<'_>>, ip: u64) {
    let mut walk = UnwindState::zeroed();
    walk.registers = std::array::from_fn(|number| (1 << 40) + ((number as u64) << 24));
    walk.registers[X86_64::RSP.0 as usize] = 1 << 39;
    let registers = [&walk.registers[..], &[ip]].concat();
    let cfa = match row.cfa() {
        &CfaRule::RegisterAndOffset { register, offset } => {
            registers[register.0 as usize].wrapping_add_signed(offset)
        }
        CfaRule::Expression(expression) => evaluate(expression.get(frames).unwrap(), &registers),
    };
    let caller = match row.register(X86_64::RA) {
        Some(RegisterRule::Undefined) => return assert_eq!(rule, Rule::OUTERMOST, "at {ip:#x}"),
        Some(RegisterRule::Offset(offset)) => word_at(cfa.wrapping_add_signed(offset)),
        Some(RegisterRule::Register(register)) => registers[register.0 as usize],
        other => panic!("{rule:?} stands for {other:?} at {ip:#x}"),
    };
    walk.start(ip);
    walk.step(&mut Imagined(rule));
    assert_eq!((walk.sp, walk.ip), (cfa, caller), "{rule:?} for {row:?} at {ip:#x}");
    for (saved, register) in [(rule.bp(), X86_64::RBP), (rule.bx(), X86_64::RBX)] {
        let agrees = match row.register(register) {
            None | Some(RegisterRule::SameValue) => saved == Saved::UNCHANGED,
            Some(RegisterRule::Offset(offset)) if offset.abs() < 1000 => {
                i64::from(saved.0) * 8 == offset
            }
            Some(RegisterRule::Expression(at)) if saved == Saved::AT_BASE => {
                evaluate(at.get(frames).unwrap(), &registers) == registers[rule.register() as usize]
            }
            Some(_) => saved == Saved::UNKNOWN,
        };
        assert!(agrees, "{rule:?} for {row:?} at {ip:#x}");
    }
}

#[test]
fn tables_agree_with_gimli_at_random_addresses_of_real_libraries() {
    let mut random = fastrand::Rng::with_seed(1);
    let names = ["libc.so.6", "libm.so.6", "libstdc++.so.6", "libcrypto.so.3"];
    for path in names.map(library).into_iter().chain(["/proc/self/exe".into()]) {
        println!("{}", path.display());
        let binary = open(&path);
        let section = |name| binary.elf().section(name).unwrap();
        let [header, frames] = [".eh_frame_hdr", ".eh_frame"].map(section);
        let bases = BaseAddresses::default().set_eh_frame_hdr(header.address);
        let bases = bases.set_eh_frame(frames.address);
        let [header, frames] = [header, frames].map(|at| binary.read(at.offset, at.size).unwrap());
        let header = EhFrameHdr::new(&header, LittleEndian).parse(&bases, 8).unwrap();
        let (index, frames) = (header.table().unwrap(), EhFrame::new(&frames, LittleEndian));
        let (start, base, size) = binary.elf().code().next().unwrap();
        let mut tables = Map::default();
        let (mut context, mut compared, mut unsupported) = (UnwindContext::new(), 0, 0);
        for _ in 0..20_000 {
            let distance = random.u64(..size);
            let (offset, ip) = (start + distance, base + distance);
            let entry = index.fde_for_address(&frames, &bases, ip, EhFrame::cie_from_offset);
            let Ok(entry) = entry else { continue };
            // gimli believes a description that leaves out the pushes that its code starts with.
            let mut described = entry.instructions(&frames, &bases);
            if matches!(described.next(), Ok(None | Some(gimli::CallFrameInstruction::Nop)))
                && binary.read_mapped(entry.initial_address(), 2).unwrap() == b"\x53\x55"
            {
                continue;
            }
            let chunk = offset & !(CHUNK_BYTES - 1);
            let rows = tables.entry(chunk).or_insert_with(|| compile(&binary, chunk));
            let rule = rows[rows.partition_point(|row| u64::from(row.0) <= offset - chunk) - 1].1;
            assert_eq!(rule == Rule::SIGNAL, entry.is_signal_trampoline(), "at {ip:#x}");
            match (rule.kind(), entry.unwind_info_for_address(&frames, &bases, &mut context, ip)) {
                (Kind::Signal, _) => {}
                (Kind::Unsupported, _) => unsupported += 1,
                (_, row) => {
                    compare(rule, row.unwrap(), &frames, ip);
                    compared += 1;
                }
            }
        }
        assert!(compared > 15_000 && unsupported < 20, "{compared} and {unsupported} unsupported");
    }
}

#[test]
fn a_damaged_file_still_gives_an_ordered_table() {
    let mut random = fastrand::Rng::with_seed(2);
    let path = library("libgcc_s.so.1");
    let (sound, binary) = (std::fs::read(&path).unwrap(), open(&path));
    let section = |name| binary.elf().section(name).unwrap();
    let [index, frames] = [".eh_frame_hdr", ".eh_frame"]
        .map(section)
        .map(|section| section.offset as usize..(section.offset + section.size) as usize);
    let (program_headers, section_headers) = (0..700, sound.len() - 2000..sound.len());
    let parts = [program_headers, section_headers, index.start..index.start + 16, index, frames];
    let intact = compile(&binary, 0);
    let mut changed = 0;
    for _ in 0..1000 {
        let mut bytes = sound.clone();
        let part = &parts[random.usize(..parts.len())];
        for _ in 0..random.usize(1..30) {
            let at = random.usize(part.clone());
            let end = (at + random.usize(1..9)).min(bytes.len());
            bytes[at..end].fill([0, 0x7f, 0x80, 0xff, random.u8(..)][random.usize(..5)]);
        }
        if random.u8(..10) == 0 {
            bytes.truncate(random.usize(part.clone()));
        }
        let rows = compile(&ElfFile::from_bytes(bytes), 0);
        assert!(rows[0].0 == 0 && rows.is_sorted_by(|a, b| a.0 < b.0));
        changed += u32::from(rows != intact);
    }
    assert!(changed > 300, "the damage reached only {changed} tables");
}

#[test]
fn code_for_another_architecture_gets_no_rules() {
    let mut bytes = std::fs::read(library("libm.so.6")).unwrap();
    let rows = |bytes: &[u8]| {
        let binary = ElfFile::from_bytes(bytes.into());
        let (offset, ..) = binary.elf().code().next().unwrap();
        compile(&binary, offset & !(CHUNK_BYTES - 1))
    };
    assert!(rows(&bytes).len() > 1);
    // `e_machine` becomes `EM_AARCH64`.
    bytes[18] = 183;
    assert_eq!(rows(&bytes), [(0, Rule::GUESS)]);
}
