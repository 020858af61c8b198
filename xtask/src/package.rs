//! `cargo xtask package`: a `.deb` and a tarball, from one tree of files, and what the image adds.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::arch::{Architecture, NATIVE};
use crate::{cargo, tools};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const CERTIFICATES: &str = "ca-certificates.crt";
const CONFIG: &str = "etc/perfkit/agent.toml";

/// Files of the repository, and their places under `/usr` or `/usr/local`.
const COPIED: [(&str, &str); 5] = [
    ("deploy/perfkit.service", "lib/systemd/system/perfkit.service"),
    ("deploy/perfkit.sysusers", "lib/sysusers.d/perfkit.conf"),
    ("deploy/agent.toml", "share/doc/perfkit/agent.toml"),
    ("LICENSE-APACHE", "share/doc/perfkit/LICENSE-APACHE"),
    ("LICENSE-MIT", "share/doc/perfkit/LICENSE-MIT"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/perfkit"),
    ("fish", "share/fish/vendor_completions.d/perfkit.fish"),
    ("zsh", "share/zsh/vendor-completions/_perfkit"),
];

pub fn run(root: &Path, arguments: &[OsString]) -> Result<()> {
    let (mut binary, mut output) = (None, root.join("target/package"));
    let mut architecture = NATIVE;
    for pair in arguments.chunks(2) {
        match pair {
            [flag, file] if flag == "--binary" => binary = Some(PathBuf::from(file)),
            [flag, folder] if flag == "--output" => output = folder.into(),
            [flag, name] if flag == "--arch" => {
                architecture = Architecture::named(&name.to_string_lossy())?
            }
            _ => bail!(
                "package takes --arch NAME, --binary FILE and --output DIR, not {}",
                pair[0].display()
            ),
        }
    }
    let binary =
        binary.map_or_else(|| cargo::build_static_perfkit(root, "release", architecture), Ok)?;
    let program = read(&binary)?;
    ensure!(
        architecture.runs(&program),
        "{} is no program for {}; name its architecture with --arch",
        binary.display(),
        architecture.debian
    );
    // The manual and the completions come from a program that runs here.
    let runnable =
        if architecture == NATIVE { None } else { Some(cargo::build_perfkit(root, "quick")?) };
    // Installed files must be readable by all, whatever the builder's own habit.
    rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o022));
    fs::create_dir_all(&output).with_context(|| format!("cannot make {}", output.display()))?;
    // Beside the results, so that each can be moved into place once it is whole.
    let work = tempfile::tempdir_in(&output)?;
    let tree = work.path().join("tree");
    stage(root, &program, runnable, &tree.join("usr"))?;

    let tarball = format!("perfkit-{VERSION}-{}-linux.tar.gz", architecture.name);
    let mut tar = Command::new("tar");
    tar.args(["--owner=0", "--group=0", "--sort=name", "-czf"]).arg(work.path().join(&tarball));
    tools::run(tar.arg("-C").arg(tree.join("usr")).args(["bin", "lib", "share"]))?;

    let deb = format!("perfkit_{VERSION}_{}.deb", architecture.debian);
    add_debian_files(root, architecture, &tree)?;
    let mut dpkg = Command::new("dpkg-deb");
    dpkg.args(["--root-owner-group", "-Zgzip", "-z6", "--build"]);
    tools::output(dpkg.arg(&tree).arg(work.path().join(&deb)).stderr(std::io::stderr()))?;

    let mut names = vec![deb, tarball];
    match fs::copy(Path::new("/etc/ssl/certs").join(CERTIFICATES), work.path().join(CERTIFICATES)) {
        Ok(_) => names.push(CERTIFICATES.into()),
        Err(error) => eprintln!("xtask: warning: the image needs a {CERTIFICATES} there: {error}"),
    }
    for name in names {
        fs::rename(work.path().join(&name), output.join(&name))?;
        println!("{}", output.join(name).display());
    }
    Ok(())
}

/// Lays out what both packages hold.
fn stage(root: &Path, program: &[u8], runnable: Option<PathBuf>, prefix: &Path) -> Result<()> {
    let perfkit = prefix.join("bin/perfkit");
    put(&perfkit, program, 0o755)?;
    let perfkit = runnable.unwrap_or(perfkit);
    for (source, place) in COPIED {
        put(&prefix.join(place), read(&root.join(source))?, 0o644)?;
    }
    for entry in fs::read_dir(root.join("docs"))? {
        let entry = entry?;
        put(
            &prefix.join("share/doc/perfkit").join(entry.file_name()),
            read(&entry.path())?,
            0o644,
        )?;
    }
    for (shell, place) in COMPLETIONS {
        let script = tools::output(Command::new(&perfkit).args(["completions", shell]))?;
        put(&prefix.join(place), script + "\n", 0o644)?;
    }
    let pages = prefix.join("share/man/man1");
    fs::create_dir_all(&pages)?;
    tools::run(Command::new(&perfkit).arg("man").arg(&pages))?;
    tools::run(Command::new("gzip").arg("-9nr").arg(&pages))
}

fn add_debian_files(root: &Path, architecture: Architecture, tree: &Path) -> Result<()> {
    let deploy = root.join("deploy");
    put(&tree.join(CONFIG), read(&deploy.join("agent.toml"))?, 0o644)?;
    put(&tree.join("DEBIAN/conffiles"), format!("/{CONFIG}\n"), 0o644)?;
    let control = fs::read_to_string(deploy.join("debian/control"))?;
    let control =
        control.replace("@VERSION@", VERSION).replace("@ARCHITECTURE@", architecture.debian);
    put(&tree.join("DEBIAN/control"), control, 0o644)?;
    ["postinst", "prerm", "postrm"].iter().try_for_each(|script| {
        put(&tree.join("DEBIAN").join(script), read(&deploy.join("debian").join(script))?, 0o755)
    })
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}

fn put(path: &Path, bytes: impl AsRef<[u8]>, mode: u32) -> Result<()> {
    fs::create_dir_all(path.parent().expect("the file is in the tree"))?;
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(mode))?)
}
