use tempfile::TempDir;

use super::*;

const CORE: &str = "\
0000000000000000 A fixed_percpu_data
ffffffff81000000 T _stext
ffffffff81000000 T _text
ffffffff81000100 T __x64_sys_getpid
ffffffff81000100 t __do_sys_getpid
ffffffff81000200 T _etext
ffffffff82000000 T _sinittext
ffffffffc0100000 t bpf_prog_00ff_filter\t[bpf]
ffffffffc0100080 t bpf_prog_11ee_count\t[bpf]
";
const XFS: &str = "\
ffffffffc0200400 t xfs_write\t[xfs]
ffffffffc0200000 T xfs_read\t[xfs]
ffffffffc0300000 d xfs_table\t[xfs]
";
const XFS_LISTED: &str = "xfs 2097152 1 - Live 0xffffffffc0200000 (E)\n";
const NOTE: &[u8] = b"\x04\0\0\0\x04\0\0\0\x03\0\0\0GNU\0\x0b\xad\xca\xfe";

fn write(root: &TempDir, path: &str, bytes: impl AsRef<[u8]>) {
    let path = root.path().join(path);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
}

fn machine(kallsyms: &str) -> (TempDir, Kernel) {
    let root = tempfile::tempdir().unwrap();
    write(&root, "proc/kallsyms", kallsyms);
    let kernel = Kernel::new(root.path().into());
    (root, kernel)
}

/// `name+offset module`, for an address given by its lower half.
fn describe(kernel: &mut Kernel, low: u32) -> String {
    let mut profile = Profile::default();
    let id = kernel.frame(0xffff_ffff << 32 | u64::from(low), &mut profile);
    let frame = profile.frames[id];
    let module = profile.module_name(frame.module);
    format!("{}+{} {module}", &profile.texts[frame.function], frame.function_offset)
}

#[test]
fn only_addresses_in_known_code_have_names() {
    let (root, mut kernel) = machine(&[CORE, XFS].concat());
    write(&root, "proc/modules", XFS_LISTED);
    for (low, expected) in [
        (0x8100_0105, "__do_sys_getpid+5 [kernel.kallsyms]"),
        (0xc010_007f, "bpf_prog_00ff_filter+127 [bpf]"),
        (0xc020_0001, "xfs_read+1 [xfs]"),
        (0xc020_0402, "xfs_write+2 [xfs]"),
    ] {
        assert_eq!(describe(&mut kernel, low), expected);
    }
    for low in [0x80ff_ffff, 0x8100_0200, 0x8200_0010, 0xc018_0000, 0xc028_0000] {
        assert_eq!(describe(&mut kernel, low), "+0 ", "{low:x}");
    }
}

#[test]
fn a_module_that_loads_later_is_named_after_a_pause() {
    let (root, mut kernel) = machine(CORE);
    describe(&mut kernel, 0x8100_0000);
    write(&root, "proc/kallsyms", [CORE, XFS].concat());
    write(&root, "proc/modules", XFS_LISTED);
    write(&root, "sys/module/xfs/notes/.note.gnu.build-id", NOTE);
    kernel.next_check = Instant::now() + Duration::from_secs(3600);
    assert_eq!(describe(&mut kernel, 0xc020_0001), "+0 ");
    kernel.next_check = Instant::now();
    assert_eq!(describe(&mut kernel, 0xc020_0001), "xfs_read+1 [xfs]");
    let (home, _) = kernel.symbols.as_ref().unwrap().find(0xffff_ffff_c020_0001).unwrap();
    assert_eq!((&*home.build_id, home.text.start), ("0badcafe", 0xffff_ffff_c020_0000));
}

#[test]
fn the_core_of_an_earlier_boot_names_a_kernel_that_has_moved() {
    let (_root, earlier) = machine(CORE);
    let symbols = earlier.read(&[]).unwrap();
    let core = symbols.core();
    let moved = CORE.replace("ffffffff81", "ffffffff95");
    let (root, mut kernel) = machine("");
    let start = Kallsyms::start(moved.as_bytes()).unwrap().0;
    kernel.symbols = Some(Kallsyms::from_core(core, start, String::new()));
    assert_eq!(describe(&mut kernel, 0x9500_0105), "__do_sys_getpid+5 [kernel.kallsyms]");
    write(&root, "proc/kallsyms", moved);
    assert_eq!(describe(&mut kernel, 0xc010_007f), "bpf_prog_00ff_filter+127 [bpf]");
}

#[test]
fn an_announced_program_replaces_a_listed_one() {
    let (_root, mut kernel) = machine(CORE);
    kernel.generated.add(0xffff_ffff_c010_0080, 16, "bpf_prog_22dd_new");
    assert_eq!(describe(&mut kernel, 0xc010_0081), "bpf_prog_22dd_new+1 [bpf]");
}

#[test]
fn code_may_start_at_stext_and_end_at_a_symbol_of_data() {
    let listing = CORE.replace("ffffffff81000000 T _text\n", "").replace("T _etext", "D _etext");
    let (_folder, mut kernel) = machine(&listing);
    assert_eq!(describe(&mut kernel, 0x8100_0105), "__do_sys_getpid+5 [kernel.kallsyms]");
    assert_eq!(kernel.start(), Some((0xffff_ffff_8100_0000, "_stext".into())));
}

#[test]
fn hidden_or_missing_symbols_leave_frames_unnamed() {
    for kallsyms in ["0000000000000000 T _text\n0000000000000000 T _etext\n", ""] {
        assert_eq!(describe(&mut machine(kallsyms).1, 0x8100_0105), "+0 [kernel.kallsyms]");
    }
}

#[test]
fn the_running_kernel_has_its_scheduler_named() {
    let listing = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let address_of = |name: &str| {
        let line = listing.lines().find(|line| line.get(19..) == Some(name))?;
        u64::from_str_radix(&line[..16], 16).ok().filter(|&address| address != 0)
    };
    let Some(address) = address_of("schedule") else {
        assert!(std::env::var_os("CI").is_none(), "kernel addresses are hidden");
        return eprintln!("skipped: kernel addresses are hidden");
    };
    let mut profile = Profile::default();
    let frame = Kernel::new("/".into()).frame(address + 4, &mut profile);
    assert_eq!(profile.frame_name(frame), "schedule");
    let module = profile.modules[profile.frames[frame].module];
    assert_eq!(Some(module.start), address_of("_text").or(address_of("_stext")));
    assert_eq!(Some(module.end), address_of("_etext"));
    assert_eq!(profile.texts[module.build_id].len(), 40);
}
