//! Adds up what the CPUs, and the PMUs that share an event's name, have counted.

use super::event::Event;
use crate::counters::{Count, Value};
use crate::sys::perf_event::Reading;

/// A count for each name. `readings` has, for each of `cpus`, one of each event.
pub fn counts(events: &[Event], cpus: &[Option<u32>], readings: &[Vec<Reading>]) -> Vec<Count> {
    let mut first = 0;
    let count = |same: &[Event]| {
        let own = first..first + same.len();
        first = own.end;
        let on_each_cpu = cpus.iter().zip(readings);
        sum(same, on_each_cpu.flat_map(|(&cpu, all)| shares(same, cpu, &all[own.clone()])))
    };
    events.chunk_by(|a, b| a.spec.name == b.spec.name).map(count).collect()
}

/// The readings of one CPU that are each to be scaled by themselves.
///
/// A task's event stays enabled while the task is on another kind of core, which would pass for
/// multiplexing. The events of all kinds together miss only the time that really was.
fn shares<'a>(
    events: &'a [Event],
    cpu: Option<u32>,
    readings: &[Reading],
) -> Vec<(&'a Event, Reading)> {
    let own = events.iter().zip(readings.iter().copied()).filter(|(event, _)| event.counts_on(cpu));
    let (kinds, mut shares): (Vec<_>, Vec<_>) =
        own.partition(|(event, _)| event.spec.counting.is_of_one_kind_of_core);
    shares.extend(kinds.into_iter().reduce(|(event, all), (_, one)| {
        (event, Reading { enabled: all.enabled.max(one.enabled), ..all + one })
    }));
    shares
}

/// Each CPU and each PMU multiplexes by itself, so each share is scaled before they are added.
fn sum<'a>(events: &[Event], shares: impl Iterator<Item = (&'a Event, Reading)>) -> Count {
    let (mut value, mut running, mut enabled, mut is_supported) = (0.0, 0, 0, false);
    for (event, share) in shares {
        value += event.value(share);
        running += share.running;
        enabled += if event.can_wait() { share.enabled.max(share.running) } else { share.running };
        is_supported = true;
    }
    let spec = &events[0].spec;
    let clock_unit = spec.is_clock().then(|| "msec".to_owned());
    Count {
        event: spec.name.clone(),
        unit: clock_unit.or_else(|| spec.counting.unit.clone()).unwrap_or_default(),
        value: match running {
            _ if !is_supported => Value::NotSupported,
            0 if value == 0.0 => Value::NotCounted,
            _ => Value::Counted(value),
        },
        running: Some(running),
        percent: Some(if running == enabled {
            100.0
        } else {
            100.0 * running as f64 / enabled as f64
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::events::EventSpec;

    /// The count and its percentage, from `[value, enabled, running]` on two PMUs.
    fn count(are_cores: bool, rows: &[(Option<u32>, [[u64; 3]; 2])]) -> (Value, f64) {
        let events = [0, 1].map(|cpu| {
            let mut spec = EventSpec::parse("cycles").unwrap();
            spec.counting.cpus = Some(vec![if are_cores { cpu } else { 0 }]);
            spec.counting.is_of_one_kind_of_core = are_cores;
            Event { spec, supported: true, user_only: false, needs_cpu: false }
        });
        let reading = |[value, enabled, running]: [u64; 3]| Reading { value, enabled, running };
        let (cpus, readings): (Vec<_>, Vec<_>) =
            rows.iter().map(|(cpu, row)| (*cpu, row.map(reading).to_vec())).unzip();
        let [count] = counts(&events, &cpus, &readings).try_into().unwrap();
        (count.value, count.percent.unwrap())
    }

    #[test]
    fn time_on_another_kind_of_core_is_not_multiplexing() {
        let follows = |first, second| count(true, &[(None, [first, second])]);
        assert_eq!(follows([900, 100, 75], [100, 100, 25]), (Value::Counted(1000.0), 100.0));
        assert_eq!(follows([0, 100, 0], [400, 100, 100]), (Value::Counted(400.0), 100.0));
        assert_eq!(follows([300, 100, 30], [200, 100, 20]), (Value::Counted(1000.0), 50.0));
        let by_cpu =
            [(Some(0), [[900, 75, 75], [0, 75, 0]]), (Some(1), [[0, 25, 0], [100, 25, 25]])];
        assert_eq!(count(true, &by_cpu), (Value::Counted(1000.0), 100.0));
    }

    #[test]
    fn each_unit_of_an_uncore_is_scaled_by_itself() {
        let rows = [(Some(0), [[10, 100, 100], [10, 100, 50]]), (Some(1), [[0; 3]; 2])];
        assert_eq!(count(false, &rows), (Value::Counted(30.0), 75.0));
    }
}
