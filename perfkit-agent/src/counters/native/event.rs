//! An event as it will be counted, once the kernel has said whether it can be.

use std::io;

use anyhow::{Result, anyhow};
use perf_event_open_sys::bindings as abi;

use crate::events::{EventSpec, online_cpus};
use crate::sys::perf_event::{PerfEvent, Reading, Who};

pub struct Event {
    pub spec: EventSpec,
    pub supported: bool,
    /// Whether the kernel's share had to be left out, for want of privileges.
    pub user_only: bool,
    /// Whether only the CPU that it is opened on tells the kernel which PMU is meant.
    pub needs_cpu: bool,
}

impl Event {
    /// Tries the event on one of `cpus` or, if it is to follow tasks, on the caller.
    pub fn probe(mut spec: EventSpec, follows_tasks: bool, cpus: &[u32]) -> Result<Self> {
        spec.attr.set_disabled(1);
        if spec.most_precise {
            spec.attr.set_precise_ip(0);
        }
        let mut event = Self { spec, supported: true, user_only: false, needs_cpu: false };
        let (who, cpu) = match cpus.iter().find(|&&cpu| event.counts_on(Some(cpu))) {
            Some(&cpu) if follows_tasks && event.spec.counting.is_of_one_kind_of_core => {
                (Who::Task(0), Some(cpu))
            }
            _ if follows_tasks && !event.spec.counting.is_of_one_kind_of_core => {
                (Who::Task(0), None)
            }
            Some(&cpu) => (Who::Anyone, Some(cpu)),
            None => return Ok(Self { supported: false, ..event }),
        };
        loop {
            let attr = &mut event.spec.attr;
            let Err(error) = PerfEvent::open(attr, who, cpu) else { return Ok(event) };
            match error.raw_os_error().unwrap_or(0) {
                libc::EACCES
                    if follows_tasks && attr.exclude_kernel() | attr.exclude_user() == 0 =>
                {
                    attr.set_exclude_kernel(1);
                    attr.set_exclude_hv(1);
                    event.user_only = true;
                }
                libc::ENOENT | libc::EOPNOTSUPP | libc::EINVAL | libc::ENODEV | libc::ENXIO => {
                    match event.spec.without_pmu() {
                        Some(spec) => (event.spec, event.needs_cpu) = (spec, true),
                        None => return Ok(Self { supported: false, ..event }),
                    }
                }
                _ => return Err(event.refusal(&error)),
            }
        }
    }

    /// Opens it disabled. `None` if it has no place on this CPU, the CPU is offline, or the task has ended.
    pub fn open(&self, who: Who<'_>, cpu: Option<u32>) -> Result<Option<PerfEvent>> {
        if !self.counts_on(cpu) {
            return Ok(None);
        }
        match PerfEvent::open(&self.spec.attr, who, cpu) {
            Ok(opened) => Ok(Some(opened)),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            Err(_) if cpu.is_some_and(|cpu| online_cpus().is_ok_and(|all| !all.contains(&cpu))) => {
                Ok(None)
            }
            Err(error) => Err(self.refusal(&error)),
        }
    }

    /// Whether it may have to take turns on a hardware counter.
    pub fn can_wait(&self) -> bool {
        !matches!(self.spec.attr.type_, abi::PERF_TYPE_SOFTWARE | abi::PERF_TYPE_TRACEPOINT)
    }

    /// The count in the event's unit, scaled up to the whole time that it was enabled.
    pub fn value(&self, reading: Reading) -> f64 {
        let unit = if self.spec.is_clock() { 1e6 } else { 1.0 };
        let mut count = reading.value as f64;
        if self.can_wait() && (1..reading.enabled).contains(&reading.running) {
            count = (count * reading.enabled as f64 / reading.running as f64).round();
        }
        count * self.spec.counting.scale.unwrap_or(1.0) / unit
    }

    pub fn counts_on(&self, cpu: Option<u32>) -> bool {
        let own = self.spec.counting.cpus.as_ref();
        self.supported && own.zip(cpu).is_none_or(|(own, cpu)| own.contains(&cpu))
    }

    /// Whether its PMU has some of these CPUs, and yet cannot count it.
    pub fn is_refused_on(&self, cpus: &[u32]) -> bool {
        let own = self.spec.counting.cpus.as_ref();
        !self.supported && own.is_none_or(|own| own.iter().any(|cpu| cpus.contains(cpu)))
    }

    fn refusal(&self, error: &io::Error) -> anyhow::Error {
        let cause = match error.raw_os_error().unwrap_or(0) {
            libc::EACCES | libc::EPERM => {
                "permission denied; run perfkit as root or with CAP_PERFMON, or count a command \
                 of your own, which needs kernel.perf_event_paranoid at 2 or less"
            }
            libc::EMFILE | libc::ENFILE => {
                "too many open files; raise the hard limit (`ulimit -Hn`), or count fewer events"
            }
            libc::ENOSYS => "this kernel has no perf events; it needs CONFIG_PERF_EVENTS",
            libc::EBUSY => "another program has the counters to itself; end it",
            _ => &error.to_string(),
        };
        anyhow!("cannot count {}: {cause}", self.spec.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(name: &str, value: u64, enabled: u64, running: u64) -> f64 {
        let spec = EventSpec::parse(name).unwrap();
        Event { spec, supported: true, user_only: false, needs_cpu: false }.value(Reading {
            value,
            enabled,
            running,
        })
    }

    #[test]
    fn only_a_multiplexed_count_is_scaled_and_clocks_are_in_milliseconds() {
        assert_eq!(value("cycles", 100, 40, 10), 400.0);
        assert_eq!(value("cycles", 100, 40, 40), 100.0);
        assert_eq!(value("cycles", 0, 40, 0), 0.0);
        assert_eq!(value("page-faults", 100, 40, 10), 100.0);
        assert_eq!(value("task-clock", 1_500_000, 40, 40), 1.5);
    }
}
