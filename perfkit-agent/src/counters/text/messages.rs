//! What perf prints beside its counts: notices, warnings, and the lines of `-v` and `-vv`.

use super::fields::is_digits;

/// How perf's messages begin, and a pasted prompt.
const STARTS: &[&str] = &[
    "Events enabled",
    "Events disabled",
    "Some events weren't counted",
    "echo 0 > /proc/sys/kernel/nmi_watchdog",
    "echo 1 > /proc/sys/kernel/nmi_watchdog",
    "The events in group usually have to be",
    "Events with CPUs not matching the leader",
    "anon group {",
    "timeout < 100ms",
    "WARNING: ",
    "Warning: ",
    "[ perf stat: executing run",
    "Using CPUID ",
    "Control descriptor is not initialized",
    "failed to read counter ",
    "broken group leader for ",
    "parsing metric: ",
    "skipping event ",
    "sys_perf_event_open",
    "Attempt to add: ",
    "Attempting to add event pmu ",
    "After aliases, add event pmu ",
    "..after resolving event: ",
    "Opening: ",
    "switching off ",
    "decreasing precise_ip ",
    "Weak group for ",
    "intel_pt default config: ",
    "metric expr ",
    "found event ",
    "Parsing metric events ",
    "Matched metric-id ",
    "copying metric event ",
    "Result: ",
    "perf stat ",
    "sudo perf stat ",
    "$ ",
    "```",
];
const ENDS: &[&str] = &[
    " is not supported by the kernel.",
    " event is not supported.",
    ": Terminated",
    ": Interrupt",
];
const PROMPTS: [&str; 3] = ["$ perf stat ", "# perf stat ", "$ sudo perf stat "];

/// Some messages take several lines.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Messages {
    #[default]
    Outside,
    /// The next line is its text.
    Warning,
    /// The fields of a `perf_event_attr`, which are indented.
    Attr,
}

impl Messages {
    /// Takes every line, and says whether it belongs to a message.
    pub fn includes(&mut self, line: &str) -> bool {
        let before = std::mem::take(self);
        let text = line.trim().trim_start_matches("^C").trim_start();
        match text {
            "Warning:" => *self = Self::Warning,
            "perf_event_attr:" => *self = Self::Attr,
            _ if before == Self::Attr && line.starts_with(' ') => *self = Self::Attr,
            _ => {}
        }
        *self != Self::Outside || before == Self::Warning || is_message(text)
    }
}

fn is_message(line: &str) -> bool {
    let is_rule = line.len() >= 20 && line.bytes().all(|byte| byte == b'-');
    // How a name was resolved: `cs -> software/cs/`.
    let is_alias = line.split_once(" -> ").is_some_and(|(name, _)| !name.contains(' '));
    is_rule
        || is_alias && line.contains('/')
        || is_raw_count(line)
        || STARTS.iter().any(|start| line.starts_with(start))
        || ENDS.iter().any(|end| line.ends_with(end))
        || PROMPTS.iter().any(|prompt| line.contains(prompt))
}

/// `EVENT: [CPU: ]COUNT ENABLED RUNNING`, which a proper row repeats.
fn is_raw_count(line: &str) -> bool {
    let Some((_, numbers)) = line.rsplit_once(": ") else { return false };
    numbers.split(' ').count() == 3 && numbers.split(' ').all(is_digits)
}
