//! The rows of today's `perf stat -x`.

use std::io::{self, Write};

use super::metric::Metrics;
use crate::counters::{Reading, Value};
use crate::render::text::printable;

pub fn write(readings: &[Reading], separator: &str, out: &mut impl Write) -> io::Result<()> {
    let has_cgroups = readings.iter().any(|reading| reading.cgroup.is_some());
    let name = |name: &str| match printable(name) {
        name if name.contains(separator) || name.starts_with('"') => {
            format!("\"{}\"", name.replace('"', "\"\""))
        }
        name => name.into_owned(),
    };
    for reading in readings {
        let mut place = Vec::from_iter(reading.interval.map(|time| format!("{time:16.9}")));
        place.extend(reading.cpu.map(|cpu| format!("CPU{cpu}")));
        place.extend(reading.scope.as_deref().map(name));
        place.extend(reading.scope_cpus.map(|cpus| cpus.to_string()));
        let metrics = Metrics::new(reading);
        for count in &reading.counts {
            let value = match count.value {
                // Converting a file must not round it.
                Value::Counted(it)
                    if reading.backend.is_none() && (it * 100.0).round() / 100.0 != it =>
                {
                    format!("{it:.6}")
                }
                value => super::value(value, &count.unit),
            };
            let mut row = place.clone();
            row.extend([value, name(&count.unit), printable(&count.event).into_owned()]);
            row.extend(has_cgroups.then(|| name(reading.cgroup.as_deref().unwrap_or_default())));
            row.push(count.running.map(|time| time.to_string()).unwrap_or_default());
            row.push(count.percent.map(|share| format!("{share:.2}")).unwrap_or_default());
            let metric = metrics
                .of(count)
                .map(|(it, unit)| [format!("{it:.3}"), unit.trim_start_matches("% ").into()]);
            row.extend(metric.unwrap_or_default());
            writeln!(out, "{}", row.join(separator))?;
        }
    }
    Ok(())
}
