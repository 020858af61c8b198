//! One name for an event of several PMUs: those of each kind of core, or the units of an uncore.

use std::path::Path;

use anyhow::Result;
use perf_event_open_sys::bindings as abi;

use super::EventSpec;
use crate::events::names;
use crate::events::pmu::{self, Pmu};

/// A generic event names its PMU in the upper half of its `config`.
const PMU_TYPE_SHIFT: u32 = 32;

impl EventSpec {
    /// As [`Self::parse`], with an event for each PMU that perf would count it on. All have the
    /// same name, and there is at least one.
    pub fn parse_for_each_pmu(text: &str) -> Result<Vec<Self>> {
        Self::for_each_pmu(text.trim(), Path::new(pmu::DEVICES))
    }

    /// A generic event without its PMU, which the kernel then chooses by the CPU. That is the only
    /// way on arm64 before Linux 6.6.
    pub fn without_pmu(&self) -> Option<Self> {
        let mut plain = self.clone();
        plain.attr.config &= (1 << PMU_TYPE_SHIFT) - 1;
        (self.is_generic() && plain.attr.config != self.attr.config).then_some(plain)
    }

    fn is_generic(&self) -> bool {
        matches!(self.attr.type_, abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE)
    }

    pub(super) fn for_each_pmu(text: &str, devices: &Path) -> Result<Vec<Self>> {
        let all = Pmu::all(devices);
        let is_hybrid = all.iter().filter(|pmu| pmu.is_kind_of_core()).count() > 1;
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        let (pmus, terms, modifiers): (Vec<_>, _, _) = match *Vec::from_iter(text.splitn(3, '/')) {
            [pmu, terms, modifiers] if all.iter().any(|it| it.name == pmu) => {
                (all.iter().filter(|it| it.name == pmu).collect(), terms, modifiers)
            }
            [pmu, terms, modifiers] => {
                (all.iter().filter(|it| it.is_unit_of(pmu)).collect(), terms, modifiers)
            }
            _ if names::find(name).is_some() || pmu::raw_config(name).is_some() => {
                let is_split = is_hybrid && Self::parse_with(text, devices)?.needs_hardware();
                (
                    all.iter().filter(|it| is_split && it.is_kind_of_core()).collect(),
                    name,
                    modifiers,
                )
            }
            _ => (all.iter().filter(|it| it.has_alias(name)).collect(), name, modifiers),
        };
        if pmus.is_empty() {
            return Ok(vec![Self::parse_with(text, devices)?]);
        }
        let modifiers = modifiers.trim_start_matches(':');
        let on = |pmu: &Pmu| {
            let generic = names::find(terms).filter(|it| it.0 != abi::PERF_TYPE_SOFTWARE);
            let mut event;
            if generic.is_some() && pmu.is_kind_of_core() {
                event = Self::parse_with(&format!("{terms}:{modifiers}"), devices)?;
                event.attr.config |= u64::from(pmu.number()?) << PMU_TYPE_SHIFT;
                (event.counting, event.name) = (pmu.counting(""), text.into());
            } else {
                let spelled_out = format!("{}/{terms}/{modifiers}", pmu.name);
                event = Self::parse_with(&spelled_out, devices)?;
                if event.name == spelled_out {
                    event.name = text.into();
                }
            }
            event.counting.is_of_one_kind_of_core = is_hybrid && pmu.is_kind_of_core();
            Ok(event)
        };
        pmus.into_iter().map(on).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The files that Linux has for a Core i7-1260P, and for the memory controllers of a Xeon.
    const DEVICES: &str = "\
        cpu_core/type 4
        cpu_core/cpus 0-7
        cpu_core/format/event config:0-7
        cpu_core/format/umask config:8-15
        cpu_core/events/mem-stores event=0xcd,umask=0x2
        cpu_core/events/slots event=0x00,umask=0x4
        cpu_atom/type 10
        cpu_atom/cpus 8-15
        cpu_atom/format/event config:0-7
        cpu_atom/format/umask config:8-15
        cpu_atom/events/mem-stores event=0xd0,umask=0x6
        uncore_imc_0/type 21
        uncore_imc_0/cpumask 0
        uncore_imc_0/format/event config:0-7
        uncore_imc_0/format/umask config:8-15
        uncore_imc_0/events/cas_count_read event=0x04,umask=0x03
        uncore_imc_1/type 22
        uncore_imc_1/cpumask 0
        uncore_imc_1/format/event config:0-7
        uncore_imc_1/format/umask config:8-15
        uncore_imc_1/events/cas_count_read event=0x04,umask=0x03
        uncore_imc_free_running_0/type 23";

    #[test]
    fn a_name_stands_for_every_pmu_that_has_it() {
        let devices = tempfile::tempdir().unwrap();
        for (file, content) in DEVICES.lines().filter_map(|line| line.trim().split_once(' ')) {
            let path = devices.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, format!("{content}\n")).unwrap();
        }
        let (atom, core, imc) = (Some(8), Some(0), [(21, 0x304, Some(0)), (22, 0x304, Some(0))]);
        for (text, expected) in [
            ("instructions:u", &[(0, 0xa_0000_0001, atom), (0, 0x4_0000_0001, core)][..]),
            ("LLC-loads", &[(3, 0xa_0000_0002, atom), (3, 0x4_0000_0002, core)]),
            ("cpu_atom/cycles/u", &[(0, 0xa_0000_0000, atom)]),
            ("r1a", &[(10, 0x1a, atom), (4, 0x1a, core)]),
            ("mem-stores", &[(10, 0x6d0, atom), (4, 0x2cd, core)]),
            ("slots", &[(4, 0x400, core)]),
            ("page-faults", &[(1, 2, None)]),
            ("cas_count_read", &imc),
            ("uncore_imc/cas_count_read/", &imc),
            ("imc/event=4,umask=3/", &imc),
            ("uncore_imc_1/cas_count_read/", &imc[1..]),
        ] {
            let events = EventSpec::for_each_pmu(text, devices.path()).unwrap();
            let first_cpu = |it: &EventSpec| it.counting.cpus.as_ref().map(|cpus| cpus[0]);
            let found = events.iter().map(|it| (it.attr.type_, it.attr.config, first_cpu(it)));
            assert_eq!(Vec::from_iter(found), expected, "{text}");
            for event in events {
                assert_eq!(event.name, text);
                assert_eq!(event.attr.exclude_kernel() == 1, text.ends_with('u'), "{text}");
            }
        }
    }
}
