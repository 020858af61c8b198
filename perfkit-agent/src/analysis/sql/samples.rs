//! The selected samples summed by stack, and the batches that the sums make.

use anyhow::{Context, Result, ensure};

use super::{Table, selected};
use crate::analysis::{Filter, Selected, Window};
use crate::profile::{Event, Frame, Pid, Profile, Sample, State, Thread, Tid};

/// What keeps sums apart, besides their stack, state and event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grain {
    Stack,
    Thread,
    /// Threads, and times too.
    Time,
}

#[derive(serde::Deserialize)]
pub struct SampleRow {
    /// Host, cgroup, process, thread, task and labels.
    texts: [String; 6],
    /// Process, thread and CPU.
    ids: [Option<u32>; 3],
    state: String,
    event: String,
    frequency: u64,
    stack: Vec<String>,
    modules: Vec<String>,
    kinds: String,
    time: Option<u64>,
    count: u64,
    period: u64,
    weight: u64,
}

impl Grain {
    pub fn sql(self, table: &Table, filter: &Filter) -> Result<String> {
        let (texts, ids, keys) = match self {
            Self::Stack => ("'', '', '', '', '', ''", "NULL, NULL, 0 + NULL", ""),
            _ => (
                "host, cgroup, process, thread, task, labels",
                "pid, tid, cpu",
                "host, cgroup, process, thread, task, labels, pid, tid, cpu, ",
            ),
        };
        let (weight, rest) = match self {
            Self::Time => ("weight", ", time_ns ORDER BY time_ns, host, pid, tid"),
            _ => ("inside", ""),
        };
        Ok(format!(
            "{}
SELECT ARRAY[{texts}], ARRAY[{ids}],
  state, event, frequency, stack, modules, kinds,
  max(time_ns), sum(count), sum(period), sum({weight})
FROM selected
GROUP BY {keys}state, event, frequency, stack, modules, kinds{rest}",
            selected(table, filter)?
        ))
    }

    /// `frame` reads a name, a path and a kind as the store spells them.
    pub fn batch(
        self,
        rows: Vec<SampleRow>,
        limits: Window,
        frame: impl Fn(&mut Profile, &str, &str, u8) -> Option<Frame>,
    ) -> Result<Selected> {
        let mut batch = Profile { unix_offset: Some(0), ..Profile::default() };
        let weights = rows.iter().map(|row| row.weight).collect();
        for row in rows {
            let depth = row.stack.len();
            let is_even = row.modules.len() == depth && row.kinds.len() == depth;
            ensure!(is_even, "a stack's lists differ in length");
            let mut frames = Vec::with_capacity(depth);
            for ((name, path), kind) in row.stack.iter().zip(&row.modules).zip(row.kinds.bytes()) {
                let frame = frame(&mut batch, name, path, kind);
                frames.push(batch.frames.intern(frame.context("a frame's kind is unknown")?));
            }
            let has_labels = row.texts[5] != "{}";
            let [host, cgroup, process, name, task, labels] = row.texts.map(|it| batch.text(&it));
            let labels = if has_labels { labels } else { Default::default() };
            let [pid, tid, cpu] = row.ids;
            let (pid, tid) = (pid.map(Pid), tid.map(Tid));
            let thread = Thread { host, cgroup, pid, tid, process, name, task, labels };
            let event = Event {
                name: batch.text(&row.event),
                frequency: row.frequency,
                ..Event::default()
            };
            let sample = Sample {
                time: row.time,
                cpu,
                thread: batch.threads.intern(thread),
                event: batch.events.intern(event),
                state: State::named(&row.state).context("a state is unknown")?,
                stack: batch.stack(&frames),
                count: row.count,
                period: row.period,
                ..Sample::default()
            };
            batch.samples.push(sample);
        }
        // A sum over time has been clipped already.
        let limits = if self == Self::Time { limits } else { Window::ALL };
        Ok(Selected { batch, weights, limits })
    }
}
