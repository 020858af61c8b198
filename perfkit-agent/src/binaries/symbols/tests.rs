use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::*;
use crate::binaries::tests::open;

const C_PROGRAM: &str = r#"
#include <stdio.h>
int __work(int x) { return x * 3; }
int weak_work(int) __attribute__((weak, alias("__work")));
static int local_work(int) __attribute__((used, alias("__work")));
int _work(int) __attribute__((alias("__work")));
int _work_too(int) __attribute__((alias("__work")));
static int hidden_away(int x) { return x + 7; }
int weak_away(int) __attribute__((weak, alias("hidden_away")));
static void *choose(void) { return hidden_away; }
static int indirect(int) __attribute__((ifunc("choose")));
int main(int argc, char **argv) { puts(argv[0]); return indirect(argc); }
asm(".pushsection .hand, \"ax\"\n"
    ".type outer, @function; outer: .skip 4\n"
    ".type inner, @function; inner: .skip 4; .size inner, 4\n"
    ".skip 4; within: .skip 4; .size outer, 16\n"
    ".skip 4; first: .skip 4; last: .skip 4; .popsection");
"#;

const CPP_PROGRAM: &str = r#"
#include <map>
#include <string>
namespace { struct Cart { std::map<std::string, int> items; int operator()(int) const; }; }
int Cart::operator()(int n) const { return items.size() + n; }
int main(int argc, char **argv) { Cart cart; cart.items[argv[0]] = 1; return cart(argc); }
"#;

/// What a program prints, or `None` if it is not installed.
fn run(program: &str, args: &[&str], file: &Path) -> Option<String> {
    let Ok(output) = Command::new(program).args(args).arg(file).output() else {
        assert!(std::env::var_os("CI").is_none(), "{program} is missing");
        eprintln!("skipped: {program} is missing");
        return None;
    };
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Some(String::from_utf8(output.stdout).unwrap())
}

fn build(compiler: &str, source: &str, flags: &[&str]) -> Option<(TempDir, PathBuf)> {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["source.c", "program"].map(|name| folder.path().join(name));
    std::fs::write(&input, source).unwrap();
    run(compiler, &[flags, &["-o", output.to_str().unwrap()]].concat(), &input)?;
    Some((folder, output))
}

/// The address, the size and the name of each function.
fn nm(file: &Path, flags: &[&str]) -> Vec<(u64, u64, String)> {
    let function = |line: &str| {
        let [name, "T" | "t" | "W" | "i", start, size] = line.split(' ').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let hex = |text| u64::from_str_radix(text, 16).ok();
        Some((hex(start)?, hex(size)?, name.to_owned()))
    };
    run("nm", &[&["-P"], flags].concat(), file).unwrap().lines().filter_map(function).collect()
}

fn names_at(binary: &Binary, addresses: impl IntoIterator<Item = u64>) -> Vec<String> {
    let mut names = FileNames::load(binary, &Search::new(false, None));
    let name = |address| {
        let [span, _] = names.find(binary, address);
        span.unwrap().lines.first().map(|line| line.function.clone()).unwrap_or_default()
    };
    addresses.into_iter().map(name).collect()
}

fn start_of(file: &Path, name: &str) -> u64 {
    nm(file, &[]).iter().find(|symbol| symbol.2 == name).unwrap().0
}

#[test]
fn the_last_byte_of_each_cpp_function_has_the_name_that_binutils_gives() {
    let Some((_folder, file)) = build("g++", CPP_PROGRAM, &["-no-pie"]) else { return };
    let binary = open(&file);
    let (mut symbolizer, mut profile) = (Symbolizer::offline(), Profile::default());
    let functions = nm(&file, &[]);
    assert!(functions.len() > 50);
    for (start, size, symbol) in functions {
        let (offset, _) = binary.elf().locate(start + size - 1).unwrap();
        let mut frames = Vec::new();
        symbolizer.user(&binary, offset, &mut profile, &mut frames);
        let frame = profile.frames[frames[0]];
        assert_eq!((frame.address, frame.function_offset), (offset, size as u32 - 1));
        let expected = run("c++filt", &["-p", "-i"], Path::new(&symbol)).unwrap();
        assert_eq!(profile.frame_name(frames[0]), expected.trim_end(), "{symbol}");
    }
}

#[test]
fn a_module_has_the_build_id_that_it_was_linked_with() {
    let Some((_folder, file)) = build("gcc", C_PROGRAM, &["-Wl,--build-id=0x0badcafe"]) else {
        return;
    };
    let mut profile = Profile::default();
    let module = Symbolizer::offline().module(&open(&file), &mut profile);
    assert_eq!(profile.module_name(module), "program");
    assert_eq!(&*profile.texts[profile.modules[module].build_id], "0badcafe");
}

#[test]
fn aliases_are_ranked_by_binding_then_underscores_then_length() {
    let Some((_folder, file)) = build("gcc", C_PROGRAM, &[]) else { return };
    let starts = ["weak_work", "weak_away"].map(|name| start_of(&file, name));
    assert_eq!(names_at(&open(&file), starts), ["_work_too", "hidden_away"]);
}

#[test]
fn the_innermost_symbol_wins_and_gaps_have_no_name() {
    let Some((_folder, file)) = build("gcc", C_PROGRAM, &[]) else { return };
    let outer = start_of(&file, "outer");
    let names = names_at(&open(&file), (0..7).map(|step| outer + 4 * step + 3));
    assert_eq!(names, ["outer", "inner", "outer", "within", "", "first", "last"]);
    assert_ne!(names_at(&open(&file), [outer + 28]), ["last"]);
}

#[test]
fn stubs_are_named_whichever_linker_made_them() {
    for (linker, flags) in [
        ("ld.bfd", &["-fuse-ld=bfd"][..]),
        ("ld.bfd", &["-fuse-ld=bfd", "-fcf-protection", "-Wl,-z,ibtplt,-z,now"]),
        ("ld.lld", &["-fuse-ld=lld"]),
        ("ld.mold", &["-fuse-ld=mold"]),
    ] {
        let Some(_) = run(linker, &[], Path::new("--version")) else { continue };
        let Some((_folder, file)) = build("gcc", C_PROGRAM, flags) else { return };
        let code = run("objdump", &["--disassemble=main", "--no-show-raw-insn"], &file).unwrap();
        let callee = |line: &str| {
            u64::from_str_radix(line.split_once("call")?.1.split_whitespace().next()?, 16).ok()
        };
        let names = names_at(&open(&file), code.lines().filter_map(callee));
        assert_eq!(names, ["puts@plt", "indirect@plt"], "{flags:?}");
    }
}

#[test]
fn a_stripped_library_keeps_its_exports_even_without_section_headers() {
    for style in ["-Wl,--hash-style=gnu", "-Wl,--hash-style=sysv"] {
        let flags = ["-shared", "-fPIC", "-s", style];
        let Some((_folder, file)) = build("gcc", C_PROGRAM, &flags) else { return };
        let exports = nm(&file, &["-D"]);
        let mut bytes = std::fs::read(&file).unwrap();
        // e_shnum
        bytes[60..62].fill(0);
        for binary in [open(&file), Binary::from_bytes(String::new(), bytes.into())] {
            let names = BTreeSet::from_iter(names_at(&binary, exports.iter().map(|e| e.0)));
            assert_eq!(Vec::from_iter(names), ["_work_too", "main", "weak_away"]);
            // A static function follows this one.
            let (start, size, _) = exports.iter().find(|e| e.2 == "weak_away").unwrap();
            assert_eq!(names_at(&binary, [start + size]), [""]);
        }
    }
}

#[test]
fn a_damaged_file_costs_only_its_own_names() {
    let Some((_folder, file)) = build("g++", CPP_PROGRAM, &["-O1", "-rdynamic"]) else { return };
    let sound = std::fs::read(&file).unwrap();
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |limit: usize| {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        state as usize % limit
    };
    let mut symbolizer = Symbolizer::offline();
    let mut named = |bytes: Vec<u8>| {
        let (mut profile, mut frames) = (Profile::default(), Vec::new());
        let binary = Binary::from_bytes("program".into(), bytes.into());
        for offset in (0..sound.len() as u64).step_by(16) {
            symbolizer.user(&binary, offset, &mut profile, &mut frames);
        }
        assert!(!binary.is_unresponsive(), "the worker has failed");
        assert_eq!(frames.len(), sound.len().div_ceil(16));
        frames.iter().filter(|&&frame| !profile.frames[frame].function.is_empty()).count()
    };
    let before = named(sound.clone());
    for round in 0..300 {
        let mut bytes = sound.clone();
        if round % 4 == 0 {
            bytes[60..62].fill(0);
        }
        for _ in 0..1 + below(200) {
            let at = below(bytes.len() / 8) * 8;
            match below(3) {
                0 => bytes[at..at + 8].copy_from_slice(&(!below(64)).to_le_bytes()),
                1 => bytes[at..at + 8].fill(0),
                _ => bytes[at + below(8)] = below(256) as u8,
            }
        }
        if round % 10 == 0 {
            bytes.truncate(below(sound.len()));
        }
        named(bytes);
    }
    assert!(before > 50);
    assert_eq!(named(sound.clone()), before);
}

#[test]
fn a_name_does_not_depend_on_what_was_asked_before() {
    let Some((_folder, file)) = build("gcc", C_PROGRAM, &[]) else { return };
    let binary = open(&file);
    let (_, start, size) = binary.elf().code().next().unwrap();
    let mut addresses = Vec::from_iter(start - 2..start + size + 2);
    fastrand::Rng::with_seed(1).shuffle(&mut addresses);
    let alone = addresses.iter().flat_map(|&address| names_at(&binary, [address]));
    assert_eq!(Vec::from_iter(alone), names_at(&binary, addresses));
}

#[test]
fn a_symbol_that_stalls_the_demangler_costs_only_the_deep_names_of_its_file() {
    let endless = format!("_Z1fI{}X", "C1I".repeat(36));
    let deep = format!("_Z1fI{}iEvv", "P".repeat(40));
    let symbols = [&*endless, &*deep, "_Z1fv"];
    let source = symbols.map(|symbol| format!("void {symbol}(void) {{}}\n")).concat();
    let Some((_folder, file)) = build("gcc", &source, &["-shared"]) else { return };
    let (binary, starts) = (open(&file), symbols.map(|symbol| start_of(&file, symbol)));
    assert_eq!(names_at(&binary, starts), [&*endless, &*deep, "f"]);
    assert!(!binary.is_unresponsive());
    assert_eq!(names_at(&binary, [starts[1]]), [format!("f<int{}>", "*".repeat(40))]);
}
