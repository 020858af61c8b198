//! What this kernel and this user allow, and the attributes of events that follow from that.

use std::io;

use anyhow::{Result, anyhow, ensure};
use perf_event_open_sys::bindings as abi;

use rustix::thread::{CapabilitySet as Caps, capabilities};

use super::record::SAMPLE_FIELDS;
use crate::arch::NATIVE;
use crate::events::{SampledEvent, Target, online_cpus};
use crate::sources::buffers::BufferOptions;
use crate::sources::side_band;
use crate::sys::perf_event::{Attr, PerfEvent, Who, dummy};

/// A record's size has 16 bits. The kernel takes off what the rest of a sample needs.
const MOST_STACK_BYTES: usize = 65_528;
const FEWEST_STACK_BYTES: usize = 8 << 10;
/// A buffer holds at least this many samples, however small the limit on locked memory makes it.
const SAMPLES_IN_BUFFER: usize = 16;
/// For all CPUs together.
const MOST_BUFFER_BYTES: usize = 256 << 20;

pub struct Abilities {
    /// Samples may be taken in the kernel.
    pub kernel: bool,
    /// They can have the id of their cgroup in the v2 hierarchy.
    pub cgroups: bool,
    /// From Linux 6.0, an event counts the records that found no room.
    counts_lost: bool,
    /// From 5.1, the kernel reports the code that it generates.
    kernel_symbols: bool,
}

impl Abilities {
    /// Fails if the target cannot be sampled at all.
    pub fn find(target: &Target, events: &[SampledEvent]) -> Result<Self> {
        let is_tasks = target.scope.is_tasks();
        let open = |change: &dyn Fn(&mut Attr)| {
            let mut attr = dummy();
            attr.set_exclude_kernel(1);
            change(&mut attr);
            PerfEvent::open(
                &attr,
                if is_tasks { Who::Task(0) } else { Who::Anyone },
                target.cpus.first().copied(),
            )
        };
        open(&|_| {}).map_err(|error| refusal(&error, is_tasks))?;
        let kernel = open(&|attr| attr.set_exclude_kernel(0)).is_ok();
        for event in events.iter().map(|event| &event.spec) {
            ensure!(
                kernel || !(event.is_tracepoint() || event.attr.exclude_user() != 0),
                "cannot sample {}, which occurs in the kernel: {}; use sudo, or run \
                 `sudo sysctl kernel.perf_event_paranoid=1`",
                event.name,
                paranoid()
            );
        }
        // A controller that is bound to a v1 hierarchy has a line there, and other ids.
        let is_v1 = std::fs::read_to_string("/proc/self/cgroup").is_ok_and(|lines| {
            lines
                .lines()
                .filter_map(|line| line.split(':').nth(1))
                .any(|it| it.contains("perf_event"))
        });
        Ok(Self {
            kernel,
            cgroups: !is_v1
                && open(&|attr| attr.sample_type = abi::PERF_SAMPLE_CGROUP.into()).is_ok(),
            counts_lost: open(&|attr| attr.read_format = abi::PERF_FORMAT_LOST.into()).is_ok(),
            kernel_symbols: open(&|attr| attr.set_ksymbol(1)).is_ok(),
        })
    }

    /// An event that only reports what tasks do.
    pub fn follower(&self) -> Attr {
        let mut attr = dummy();
        attr.sample_type =
            (abi::PERF_SAMPLE_TID | abi::PERF_SAMPLE_TIME | abi::PERF_SAMPLE_IDENTIFIER).into();
        attr.set_exclude_kernel(1);
        attr.set_sample_id_all(1);
        attr.set_use_clockid(1);
        attr.clockid = libc::CLOCK_MONOTONIC;
        side_band::follow_tasks(&mut attr);
        attr.set_cgroup(self.cgroups.into());
        attr.set_ksymbol((self.kernel && self.kernel_symbols).into());
        attr
    }

    /// For tasks, the buffers belong to events of perfkit's own thread that are never enabled.
    pub fn buffers(&self, target: &Target, events: &[SampledEvent]) -> BufferOptions {
        let (mut attr, is_tasks) = (self.follower(), target.scope.is_tasks());
        attr.set_disabled(is_tasks.into());
        let cpus = online_cpus().map_or(1, |cpus| cpus.len()).next_power_of_two();
        let wanted = if events.iter().all(SampledEvent::is_slow) { 1 << 20 } else { 4 << 20 };
        BufferOptions {
            attr,
            who: if is_tasks { Who::Task(0) } else { Who::Anyone },
            bytes: (MOST_BUFFER_BYTES / cpus).clamp(512 << 10, wanted),
            fewest_bytes: 8 * FEWEST_STACK_BYTES,
            wake_at: 8,
        }
    }

    /// Has the events copy stacks, and returns how many bytes of each.
    pub fn prepare(
        &self,
        events: &mut [SampledEvent],
        buffer_bytes: usize,
        is_tasks: bool,
    ) -> usize {
        let stack_bytes =
            (buffer_bytes / SAMPLES_IN_BUFFER).clamp(FEWEST_STACK_BYTES, MOST_STACK_BYTES);
        for (index, event) in events.iter_mut().enumerate() {
            // With this field, a software event that has a fixed period is sampled at every hit.
            let period = if event.fixed_period().is_none() { abi::PERF_SAMPLE_PERIOD } else { 0 };
            let cgroup = if self.cgroups { abi::PERF_SAMPLE_CGROUP } else { 0 };
            let (name, attr) = (&mut event.spec.name, &mut event.spec.attr);
            attr.sample_type = (SAMPLE_FIELDS | period | cgroup).into();
            (attr.sample_regs_user, attr.sample_stack_user) =
                (NATIVE.perf_mask(), stack_bytes as u32);
            attr.set_exclude_callchain_user(1);
            attr.set_exclude_callchain_kernel((!self.kernel).into());
            if self.counts_lost {
                attr.read_format = abi::PERF_FORMAT_LOST.into();
            }
            if is_tasks && index == 0 {
                side_band::follow_tasks(attr);
                attr.set_cgroup(self.cgroups.into());
            }
            if !self.kernel && attr.exclude_kernel() == 0 {
                attr.set_exclude_kernel(1);
                attr.set_exclude_hv(1);
                // As perf names it.
                *name += if name.contains([':', '/']) { "u" } else { ":u" };
            }
        }
        stack_bytes
    }
}

fn paranoid_level() -> Option<i32> {
    std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim().parse().ok()
}

fn paranoid() -> String {
    format!(
        "kernel.perf_event_paranoid is {}",
        paranoid_level().map_or("unknown".into(), |it| it.to_string())
    )
}

fn refusal(error: &io::Error, is_tasks: bool) -> anyhow::Error {
    let (what, highest) =
        if is_tasks { ("a program", 2) } else { ("the whole machine or a cgroup", 0) };
    let holds = |wanted| capabilities(None).is_ok_and(|held| held.effective.contains(wanted));
    let cause = match (error.kind(), paranoid_level()) {
        // Debian's and Ubuntu's kernels add levels that CAP_PERFMON does not pass.
        (io::ErrorKind::PermissionDenied, Some(3..))
            if holds(Caps::PERFMON) && !holds(Caps::SYS_ADMIN) =>
        {
            format!(
                "permission denied, as {}; grant CAP_SYS_ADMIN too, or run \
                 `sudo sysctl kernel.perf_event_paranoid=2`",
                paranoid()
            )
        }
        (io::ErrorKind::PermissionDenied, Some(level))
            if level > highest && !holds(Caps::PERFMON) =>
        {
            let own =
                if is_tasks || level > 2 { "" } else { "name a command or -p PID of your own, " };
            format!(
                "permission denied, as {}; run perfkit as root with sudo, {own}or run \
                 `sudo sysctl kernel.perf_event_paranoid={highest}`",
                paranoid()
            )
        }
        (io::ErrorKind::PermissionDenied, _) => "permission denied; allow perf_event_open in the \
            seccomp, SELinux or AppArmor policy, and see `perfkit doctor`"
            .into(),
        (io::ErrorKind::Unsupported, _) => {
            "this kernel has no perf events; it needs CONFIG_PERF_EVENTS".into()
        }
        _ => error.to_string(),
    };
    anyhow!("cannot sample {what}: {cause}")
}
