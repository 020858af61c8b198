//! Facts about the machine that runs the tests.

use rustix::thread::{CpuSet, sched_getaffinity};

/// The CPUs that the tests may run on.
pub fn allowed_cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)).collect()
}

/// The time that a hypervisor has kept from all CPUs since boot. A sampling clock runs on through
/// it, and a thread's CPU time does not.
pub fn stolen_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/stat").unwrap();
    let ticks: f64 = stat.split_whitespace().nth(8).unwrap().parse().unwrap();
    ticks / rustix::param::clock_ticks_per_second() as f64
}
