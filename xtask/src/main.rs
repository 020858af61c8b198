//! The project's chores, run as `cargo xtask TASK`.

mod ebpf;
mod tools;

use std::path::Path;

fn main() -> anyhow::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is in the workspace");
    match std::env::args().nth(1).as_deref() {
        Some("build-ebpf") => ebpf::build(root, &ebpf::checked_in(root)),
        Some("clippy-ebpf") => ebpf::clippy(root),
        _ => anyhow::bail!("usage: cargo xtask build-ebpf"),
    }
}
