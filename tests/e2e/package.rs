//! The packages install, and what they install works with no more than the unit grants.

use std::path::PathBuf;

use crate::harness::{Lab, Process, Row, Stacks, xtask};

const UNIT: &str = "/usr/lib/systemd/system/perfkit.service";

/// An overlay of this machine's root, in which all changes end with the process.
const PRIVATE_ROOT: &str = "
mkdir layers && mount -t tmpfs none layers && cd layers && mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
for folder in dev proc sys; do mount --rbind /$folder root/$folder; done
# With an empty /run, the package's scripts find no systemd to talk to.
for folder in run tmp; do mount -t tmpfs none root/$folder; done
cp -r ../packages root/tmp
# Images for containers tell dpkg to leave manuals out.
rm -f root/etc/dpkg/dpkg.cfg.d/*
exec chroot root sh -c 'echo ready 1; exec cat'
";

/// Packages the binary under test, and returns the words that run a command in a private root.
fn private_root(lab: &Lab) -> Option<(Process, String)> {
    let xtask = xtask()?;
    lab.run(&format!("'{}' package --binary bin/perfkit --output packages", xtask.display()));
    lab.write("root.sh", PRIVATE_ROOT);
    let holder = lab.start("unshare --mount --propagation private sh -e root.sh");
    holder.figure("ready");
    let path = "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
    let enter = format!("nsenter -t {} --mount --root --wd env -i PATH={path}", holder.pid());
    Some((holder, enter))
}

fn setting<'a>(unit: &'a str, key: &str) -> &'a str {
    let value = unit.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("the unit has no {key}"))
}

/// The unit's command, as its user and with its capabilities.
fn as_the_unit(unit: &str) -> String {
    let capabilities =
        |key| format!("-all,{}", setting(unit, key).replace("CAP_", "+").replace(' ', ","));
    let [ambient, bounding] = ["AmbientCapabilities", "CapabilityBoundingSet"]
        .map(|key| capabilities(key).to_lowercase());
    let (user, command) = (setting(unit, "User"), setting(unit, "ExecStart"));
    format!(
        "setpriv --reuid {user} --regid {user} --clear-groups --no-new-privs --inh-caps={ambient} \
         --ambient-caps={ambient} --bounding-set={bounding} {command}"
    )
}

#[test]
fn the_packages_install_an_agent_that_profiles_other_users_without_root() {
    let Some(lab) = Lab::with("routes", &["dpkg-deb", "systemd-analyze"]) else { return };
    let Some((_root, enter)) = private_root(&lab) else { return };
    let inside = |line: &str| lab.run(&format!("{enter} sh -ec '{line}'"));

    inside("dpkg -i /tmp/packages/*.deb");
    // It only warns of a key or a value that it does not know.
    let verified = inside(&format!("systemd-analyze verify --man=no {UNIT}"));
    assert!(!verified.stderr.contains("perfkit"), "{}", verified.stderr);
    let page = inside("zcat /usr/share/man/man1/perfkit-agent.1.gz").stdout;
    assert!(page.contains(r"\-\-config"), "{page}");
    inside("grep -q agent /usr/share/bash-completion/completions/perfkit");

    let unit = inside(&format!("cat {UNIT}")).stdout;
    inside(setting(&unit, "ExecReload"));
    let (user, state) = (setting(&unit, "User"), setting(&unit, "StateDirectory"));
    inside(&format!("install -d -o {user} /var/lib/{state}"));

    // Only its owner may read this program, and its file is gone before the agent starts.
    lab.run("chown 65534 . routes && chmod 700 . routes");
    let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups";
    let program = lab.start(&format!("{nobody} ./routes vdso 600000"));
    let executable = PathBuf::from(format!("/proc/{}/exe", program.pid()));
    program.wait_until("it runs", || executable.read_link().is_ok_and(|to| to.ends_with("routes")));
    lab.run("rm routes");
    let copier = lab.start(&format!("{nobody} dd if=/dev/zero of=/dev/null bs=1M"));

    let flags = format!("--stdout -F 999 --duration 2 -p {},{}", program.pid(), copier.pid());
    let rows = Row::parse(&inside(&format!("{} {flags}", as_the_unit(&unit))).stdout);
    let stacks = Stacks(rows.into_iter().map(|row| row.stack).collect());
    stacks.of("routes").expect_share(99.0, |stack| stack.descends(&["vdso"]));
    stacks.of("routes").expect_share(30.0, |stack| stack.leaf().contains("vdso_clock_gettime"));
    stacks
        .of("dd")
        .expect_share(80.0, |stack| stack.passes_through(&["do_syscall_64", "vfs_read"]));

    inside("dpkg --purge perfkit; test ! -e /etc/perfkit; test ! -e /var/lib/perfkit");

    inside("tar -C /usr/local --no-overwrite-dir -xf /tmp/packages/*.tar.gz");
    inside("systemd-analyze verify --man=no perfkit.service");
    inside("perfkit agent --check --config /usr/local/share/doc/perfkit/agent.toml");
}

#[test]
fn file_capabilities_are_enough_to_unwind_the_vdso() {
    let Some(lab) = Lab::with("routes", &["setcap"]) else { return };
    lab.run(
        "cp bin/perfkit . && chown 65534 . && setcap cap_bpf,cap_perfmon=ep perfkit &&
         setpriv --reuid 65534 --regid 65534 --clear-groups \
             ./perfkit record -o out.folded -- ./routes vdso 300",
    );
    let stacks = Stacks::parse(&lab.read("out.folded"));
    stacks.expect_share(30.0, |stack| stack.descends(&["vdso"]) && stack.leaf().contains("vdso"));
}
