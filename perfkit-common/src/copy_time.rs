//! The limit on the time that copying stacks takes in an NMI.
//!
//! The kernel keeps a decaying sum of how long each CPU's NMIs took (`perf_sample_event_took`). When
//! their average passes a limit, it lowers `perf_event_max_sample_rate` for the whole machine, and
//! never raises it again. So the time spent copying is summed in the same way, and held to half that.

use bytemuck::{Pod, Zeroable};

/// The kernel's `NR_ACCUMULATED_SAMPLES`: at each sample, the sum loses one part in so many.
const SAMPLES: u64 = 128;
/// The samples after which the kernel's sum has halved.
const HALF_LIFE: u64 = 89;

/// The most that the sum may be, given the kernel's `perf_event_max_sample_rate` and
/// `perf_cpu_time_max_percent`. With 0 or 100 percent, the kernel does not check.
pub fn limit(max_rate: u64, percent: u64) -> u64 {
    match percent {
        1..100 => 1_000_000_000 / max_rate.max(1) * percent / 100 * SAMPLES / 2,
        _ => u64::MAX,
    }
}

/// One CPU's sum, in nanoseconds. It decays no faster than the kernel's.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CopyTime {
    sum: u64,
    /// The number of the sample that `sum` is for.
    sample: u64,
}

impl CopyTime {
    /// How long the copy for the CPU's sample with this number may take.
    #[inline(always)]
    pub fn allowance(&mut self, sample: u64, limit: u64) -> u64 {
        let since = sample.wrapping_sub(core::mem::replace(&mut self.sample, sample));
        self.sum >>= (since / HALF_LIFE).min(63);
        self.sum -= self.sum / (2 * HALF_LIFE) * (since % HALF_LIFE);
        limit.saturating_sub(self.sum)
    }

    #[inline(always)]
    pub fn spend(&mut self, nanoseconds: u64) {
        self.sum = self.sum.wrapping_add(nanoseconds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn copying_all_that_is_allowed_never_makes_the_kernel_lower_its_rate() {
        const PAGE: u64 = 2000;
        // The kernel's defaults allow an NMI 25% of 10 µs.
        let (limit, allowed) = (limit(100_000, 25), 2500);
        for every in [1, 7, 100, 1000] {
            let (mut time, mut kernels_sum, mut pages) = (CopyTime::zeroed(), 0, 0);
            for sample in 1..=100_000 {
                let mut took = 0;
                if sample % every == 0 {
                    took = time.allowance(sample, limit).div_ceil(PAGE).min(256) * PAGE;
                    time.spend(took);
                }
                pages += took / PAGE;
                kernels_sum = kernels_sum - kernels_sum / 128 + took;
                assert!(kernels_sum / 128 <= allowed * 55 / 100, "at {sample}, every {every}");
            }
            assert!(pages >= 7000, "only {pages} pages, every {every}");
        }
    }
}
