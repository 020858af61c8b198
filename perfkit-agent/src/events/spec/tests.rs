use std::collections::BTreeMap;
use std::process::Command;

use super::*;

/// The fields that an event's name decides, where they are not zero, under perf's names for them.
fn fields(attr: &Attr) -> BTreeMap<&'static str, u64> {
    let all = [
        ("type", attr.type_.into()),
        ("config", attr.config),
        ("exclude_user", attr.exclude_user()),
        ("exclude_kernel", attr.exclude_kernel()),
        ("exclude_hv", attr.exclude_hv()),
        ("exclude_idle", attr.exclude_idle()),
        ("exclude_host", attr.exclude_host()),
        ("precise_ip", attr.precise_ip()),
        ("pinned", attr.pinned()),
        ("exclusive", attr.exclusive()),
    ];
    all.into_iter().filter(|field| field.1 != 0).collect()
}

/// The same fields of the first event that `perf stat -vv` opens. Versions of perf differ on
/// `exclude_guest`, so that is left out.
fn fields_from_perf(name: &str) -> BTreeMap<&'static str, u64> {
    let output = Command::new("perf").args(["stat", "-vv", "-e", name, "true"]).output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr);
    let dump = text.split("perf_event_attr:").nth(1).unwrap_or_else(|| panic!("{name}: {text}"));
    let value = |field: &str| {
        let mut lines = dump.lines().take_while(|line| !line.starts_with('-'));
        let value = lines.find_map(|line| line.trim().strip_prefix(field)?.strip_prefix(' '))?;
        let value = value.split_whitespace().next()?;
        value.strip_prefix("0x").map_or(value.parse(), |hex| u64::from_str_radix(hex, 16)).ok()
    };
    let names = "type config exclude_user exclude_kernel exclude_hv exclude_idle exclude_host \
                 precise_ip pinned exclusive";
    names.split(' ').filter_map(|name| Some((name, value(name).filter(|&v| v != 0)?))).collect()
}

#[test]
fn encodings_are_those_of_perf() {
    if !Command::new("perf").arg("version").output().is_ok_and(|perf| perf.status.success()) {
        assert!(std::env::var_os("CI").is_none(), "perf is missing");
        return eprintln!("skipped: perf is missing");
    }
    let generic = names::all()
        .into_iter()
        .flat_map(|event| event.aliases.iter().map(|&alias| alias.to_owned()).chain([event.name]));
    let others = "cycles:u cycles:k cycles:uk cycles:h cycles:upp cycles:G cycles:I cycles:D \
                  cycles:e l1d-miss LLC-misses Data-TLB-write-miss r01c2 r01c2:u \
                  software/config=1/ software/config=0x2,name=faults/u";
    for name in generic.chain(others.split(' ').map(String::from)) {
        let ours = fields(&EventSpec::parse(&name).unwrap().attr);
        assert_eq!(ours, fields_from_perf(&name), "{name}");
    }
}

/// A PMU like AMD's, whose event number is split in two.
fn parse_on_a_pmu(text: &str) -> Result<EventSpec> {
    let devices = tempfile::tempdir().unwrap();
    for (file, content) in [
        ("type", "4"),
        ("format/event", "config:0-7,32-35"),
        ("format/umask", "config:8-15"),
        ("format/inv", "config:23"),
        ("format/ldlat", "config1:0-15"),
        ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
        ("events/open", "event=0x1,umask=?"),
    ] {
        let path = devices.path().join("cpu").join(file);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{content}\n")).unwrap();
    }
    EventSpec::parse_with(text, devices.path())
}

#[test]
fn terms_go_to_the_bits_that_sysfs_gives_them() {
    for (text, config, config1) in [
        ("cpu/event=0x1c2,umask=3,inv/", 0x1_0080_03c2, 0),
        ("cpu/mem-loads/", 0x1cd, 3),
        ("cpu/ldlat=30,mem-loads/", 0x1cd, 30),
        ("mem-loads:u", 0x1cd, 3),
        ("cpu/open,umask=2/", 0x201, 0),
        ("cpu/r1a8/", 0x1a8, 0),
    ] {
        let attr = parse_on_a_pmu(text).unwrap().attr;
        assert_eq!((attr.type_, attr.config, attr.config1), (4, config, config1), "{text}");
    }
    assert_eq!(parse_on_a_pmu("cpu/event=1,name=mine/k").unwrap().name, "mine");
}

#[test]
fn a_refusal_names_the_cause() {
    for (text, cause) in [
        ("cylces", "did you mean cycles"),
        ("mem-lods", "did you mean mem-loads"),
        ("iTLB-stores", "no event has that name"),
        ("", "`perfkit list`"),
        ("cycles:z", "'z' is not a modifier"),
        ("cycles:pppp", ":ppp"),
        ("cycles,instructions", "name one event"),
        ("gpu/event=1/", "no PMU named gpu; it has cpu"),
        ("cpu/event=1", "closing /"),
        ("cpu/umsk=1/", "did you mean umask"),
        ("cpu/umask=256/", "too large for umask"),
        ("cpu/umask=c2/", "not a number"),
        ("cpu/open/", "add umask=N"),
    ] {
        let message = format!("{:#}", parse_on_a_pmu(text).err().unwrap());
        assert!(message.contains(cause), "{text}: {message}");
    }
}
