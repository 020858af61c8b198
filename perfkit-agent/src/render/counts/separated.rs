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
        let place = String::from_iter(place.iter().flat_map(|field| [field, separator]));
        let cgroup = has_cgroups.then(|| name(reading.cgroup.as_deref().unwrap_or_default()));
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
            let (unit, event) = (name(&count.unit), printable(&count.event));
            write!(out, "{place}{value}{separator}{unit}{separator}{event}{separator}")?;
            cgroup.iter().try_for_each(|cgroup| write!(out, "{cgroup}{separator}"))?;
            count.running.iter().try_for_each(|time| write!(out, "{time}"))?;
            match count.percent {
                // Nearly every row has this share, and a float is slow to print.
                Some(100.0) => write!(out, "{separator}100.00{separator}"),
                Some(share) => write!(out, "{separator}{share:.2}{separator}"),
                None => write!(out, "{separator}{separator}"),
            }?;
            match metrics.of(count) {
                Some((it, unit)) => {
                    writeln!(out, "{it:.3}{separator}{}", unit.trim_start_matches("% "))
                }
                None => writeln!(out, "{separator}"),
            }?;
        }
    }
    Ok(())
}
