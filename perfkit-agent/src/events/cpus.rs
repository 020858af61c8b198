//! Lists of CPUs, in the kernel's notation: `0-3,7`.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

/// More than any kernel can be built for. It keeps a mistyped range from filling memory.
const MAX_CPUS: u32 = 65_536;

/// The CPUs that can run tasks now, in order.
pub fn online_cpus() -> Result<Vec<u32>> {
    read_list("online")
}

/// The CPUs that could ever come online, in order.
pub fn possible_cpus() -> Result<Vec<u32>> {
    read_list("possible")
}

/// The CPUs of a list, in order and without repeats.
pub fn parse_cpu_list(text: &str) -> Result<Vec<u32>> {
    let mut cpus = BTreeSet::new();
    for range in text.split(',').map(str::trim) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (Ok(first), Ok(last)) = (first.parse::<u32>(), last.parse::<u32>()) else {
            bail!("'{range}' is not a CPU or a range of CPUs; write a list such as 0-3,7");
        };
        ensure!(first <= last, "the range {range} runs backwards; write {last}-{first}");
        ensure!(last < MAX_CPUS, "no machine has a CPU {last}");
        cpus.extend(first..=last);
    }
    Ok(cpus.into_iter().collect())
}

/// Refuses a CPU that is offline or absent.
pub fn require_online(cpus: &[u32]) -> Result<()> {
    let online = online_cpus()?;
    let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) else { return Ok(()) };
    let online = read("online")?;
    if read_list("present")?.contains(cpu) {
        bail!(
            "CPU {cpu} is offline; bring it online with `chcpu -e {cpu}`, or choose from {online}"
        );
    }
    bail!("this machine has no CPU {cpu}; choose from {online}")
}

fn read_list(name: &str) -> Result<Vec<u32>> {
    parse_cpu_list(&read(name)?)
}

fn read(name: &str) -> Result<String> {
    let path = format!("/sys/devices/system/cpu/{name}");
    let text = std::fs::read_to_string(&path)
        .with_context(|| format!("cannot read {path}, which needs sysfs mounted at /sys"))?;
    Ok(text.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_are_sorted_and_lose_their_repeats() {
        assert_eq!(parse_cpu_list("7, 0-3,2").unwrap(), [0, 1, 2, 3, 7]);
    }

    #[test]
    fn malformed_and_huge_lists_are_refused() {
        for text in ["", "a", "1,", "-1", "3-1", "1-2-3", "0-4000000000"] {
            assert!(parse_cpu_list(text).is_err(), "{text}");
        }
    }

    #[test]
    fn an_absent_cpu_is_named() {
        let message = require_online(&[60_000]).unwrap_err().to_string();
        assert!(message.starts_with("this machine has no CPU 60000; choose from 0"), "{message}");
    }
}
