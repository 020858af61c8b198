//! `/metrics`, in Prometheus's text format 0.0.4. `promtool` does not pass OpenMetrics' counters.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use perfkit_common::maps::MAX_COUNTS;
use perfkit_common::reason::{Loss, Truncation};
use rustix::time::{ClockId, clock_gettime};

use crate::agent::{Health, SinkHealth};

pub fn page(health: &Health) -> String {
    let mut page = Page::default();
    sampling(&mut page, health);
    sinks(&mut page, health);
    page.family("perfkit_cgroup_events_total", "What --counters counted; clocks are in ms.");
    for (cgroup, events) in &*health.counters.lock() {
        for (event, &total) in events {
            page.value(&[("cgroup", cgroup), ("event", event)], total);
        }
    }
    process(&mut page);
    page.text
}

fn sampling(page: &mut Page, health: &Health) {
    let tally = health.tally.lock().clone();
    page.family("perfkit_samples_total", "Samples taken.").value(&[], tally.samples as f64);
    // A series that starts at zero shows its first increase.
    page.family("perfkit_lost_samples_total", "Samples that were due and not taken.");
    for reason in Loss::ALL {
        page.value(&[("reason", reason.name())], *tally.lost.get(reason).unwrap_or(&0) as f64);
    }
    page.family("perfkit_truncated_samples_total", "Samples whose stacks were cut short.");
    for reason in Truncation::ALL {
        page.value(&[("reason", reason.name())], *tally.truncated.get(reason).unwrap_or(&0) as f64);
    }
    page.family("perfkit_map_fill_ratio", "How full the kernel's counts were at the last drain.")
        .value(&[], health.map_entries.load(Relaxed) as f64 / MAX_COUNTS as f64);
    page.family("perfkit_last_drain_age_seconds", "Time since the last drain.")
        .value(&[], health.since_last_drain().as_secs_f64());
}

fn sinks(page: &mut Page, health: &Health) {
    let sinks = health.sinks.lock().clone();
    let mut each = |name, help, total: fn(&SinkHealth) -> &AtomicU64| {
        page.family(name, help);
        for (name, sink) in &sinks {
            page.value(&[("sink", name)], total(sink).load(Relaxed) as f64);
        }
    };
    each("perfkit_sink_delivered_samples_total", "Samples delivered.", |it| &it.delivered);
    each("perfkit_sink_errors_total", "Attempts that failed.", |it| &it.errors);
    each("perfkit_spool_bytes", "What waits in the spool.", |it| &it.spool_bytes);
    page.family("perfkit_sink_lost_samples_total", "Samples that will never reach a sink.");
    for (name, sink) in &sinks {
        for (reason, &count) in &*sink.lost.lock() {
            page.value(&[("sink", name), ("reason", reason)], count as f64);
        }
    }
}

fn process(page: &mut Page) {
    let time = clock_gettime(ClockId::ProcessCPUTime);
    page.family("process_cpu_seconds_total", "The agent's user and system CPU time.")
        .value(&[], time.tv_sec as f64 + time.tv_nsec as f64 / 1e9);
    let sizes = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    if let Some(pages) = sizes.split(' ').nth(1).and_then(|pages| pages.parse::<usize>().ok()) {
        page.family("process_resident_memory_bytes", "The agent's resident memory.")
            .value(&[], (pages * rustix::param::page_size()) as f64);
    }
}

#[derive(Default)]
struct Page {
    text: String,
    family: &'static str,
}

impl Page {
    fn family(&mut self, name: &'static str, help: &str) -> &mut Self {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        self.text += &format!("# HELP {name} {help}\n# TYPE {name} {kind}\n");
        self.family = name;
        self
    }

    fn value(&mut self, labels: &[(&str, &str)], value: f64) {
        let pairs = Vec::from_iter(labels.iter().map(|(key, text)| {
            let text = text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
            format!("{key}=\"{text}\"")
        }));
        let labels =
            if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        self.text += &format!("{}{labels} {value}\n", self.family);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn losses_and_counters_show_and_a_cgroup_name_stays_in_its_label() {
        let health = Health::default();
        health.sink("otlp").lose("spool_full", 7);
        health.counters.lock().insert("/a\\x2d\"} 1\n".into(), [("task_clock".into(), 2.5)].into());
        let page = page(&health);
        for expected in [
            r#"perfkit_sink_lost_samples_total{sink="otlp",reason="spool_full"} 7"#,
            r#"perfkit_cgroup_events_total{cgroup="/a\\x2d\"} 1\n",event="task_clock"} 2.5"#,
        ] {
            assert!(page.lines().any(|line| line == expected), "{page}");
        }
    }

    #[test]
    fn the_manual_lists_every_metric() {
        let (page, manual) = (page(&Health::default()), include_str!("../../../docs/http.md"));
        for name in page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next())
        {
            assert!(manual.contains(&format!("`{name}`")), "{name}");
        }
    }
}
