//! Tracepoints by name. Only tracefs tells their numbers.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::names::suggestion;
use super::pmu::entries;

const FOLDERS: [&str; 2] = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];

/// The `config` of the tracepoint `system:name`.
pub fn id(system: &str, name: &str) -> Result<u64> {
    // A folder that this user may not enter gives its own error below.
    let is_mounted = |folder: &&Path| folder.try_exists().unwrap_or(true);
    let events = FOLDERS.map(Path::new).into_iter().find(is_mounted).context(
        "tracepoints need tracefs; mount it with `mount -t tracefs none /sys/kernel/tracing`",
    )?;
    let path = events.join(system).join(name).join("id");
    match std::fs::read_to_string(&path) {
        Ok(id) => id.trim().parse().with_context(|| format!("{} is no number", path.display())),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            bail!("this user may not read {}; run perfkit as root", events.display())
        }
        Err(_) => {
            let known = entries(events).into_iter().flat_map(|system| {
                entries(&events.join(&system)).into_iter().map(move |n| format!("{system}:{n}"))
            });
            let remedy = suggestion(&format!("{system}:{name}"), known)
                .unwrap_or_else(|| format!("they are listed in {}", events.display()));
            bail!("no tracepoint has that name; {remedy}")
        }
    }
}
