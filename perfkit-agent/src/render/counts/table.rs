//! A table like perf's.

use std::io::{self, Write};

use super::metric::Metrics;
use crate::counters::{Count, Reading};
use crate::render::text::{grouped, printable};

pub fn write(
    readings: &[Reading],
    title: &str,
    is_first: bool,
    out: &mut impl Write,
) -> io::Result<()> {
    let Some(first) = readings.first() else { return Ok(()) };
    if first.interval.is_none() {
        writeln!(out, "\n Performance counter stats for '{}':\n", printable(title))?;
    } else if is_first {
        writeln!(out, "#           time             counts unit events")?;
    }
    let widest = |name: fn(&Reading) -> &Option<String>| {
        readings.iter().flat_map(name).map(|it| it.chars().count().min(80)).max().unwrap_or(0)
    };
    let (cgroup_width, scope_width) = (widest(|it| &it.cgroup), widest(|it| &it.scope));
    for reading in readings {
        let mut place = String::new();
        place.extend(reading.interval.map(|time| format!("{time:16.9} ")));
        place.extend(reading.cpu.map(|cpu| format!("CPU{cpu:<4}")));
        place.extend(reading.scope.as_ref().map(|it| format!("{:scope_width$} ", printable(it))));
        place.extend(reading.scope_cpus.map(|cpus| format!("{cpus:4} ")));
        let cgroup = printable(reading.cgroup.as_deref().unwrap_or_default());
        let metrics = Metrics::new(reading);
        for count in &reading.counts {
            let (value, unit, event) =
                (value(count), printable(&count.unit), printable(&count.event));
            let metric = metrics.of(count).map(|(it, unit)| format!("# {it:8.3} {unit}"));
            let metric = metric.unwrap_or_default();
            let mut row = format!(
                "{place}{value:>18} {unit:4} {event:25} {cgroup:cgroup_width$} {metric:34}"
            );
            row.extend(count.percent.filter(|&it| it < 100.0).map(|it| format!("  ({it:.2}%)")));
            writeln!(out, "{}", row.trim_end())?;
        }
    }
    if let (None, Some(seconds)) = (first.interval, first.duration) {
        writeln!(out, "\n{seconds:18.9} seconds time elapsed\n")?;
    }
    Ok(())
}

fn value(count: &Count) -> String {
    let plain = super::value(count.value, &count.unit);
    let (whole, fraction) = plain.split_at(plain.find('.').unwrap_or(plain.len()));
    whole.parse().map_or_else(|_| plain.clone(), |whole| grouped(whole) + fraction)
}
