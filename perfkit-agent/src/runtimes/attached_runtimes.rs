//! The runtimes of one process, and the memory that they are read from.

use std::time::{Duration, Instant};

use perfkit_common::runtimes::{CodeRef, Layouts};

use super::{Code, LiveMemory, Refusal, Runtime};

/// How long a runtime may take to end once it has begun to free its memory.
const ENDING_TIME: Duration = Duration::from_secs(1);

pub struct AttachedRuntimes {
    pub memory: LiveMemory,
    pub layouts: Layouts,
    /// Each with the bias of its file.
    starting: Vec<(Box<dyn Runtime>, u64)>,
    attached: Vec<Box<dyn Runtime>>,
    /// When the memory of one that is starting first made no sense.
    unexpected_since: Option<Instant>,
}

impl AttachedRuntimes {
    pub fn new(memory: LiveMemory, layouts: Layouts) -> Self {
        Self { memory, layouts, starting: Vec::new(), attached: Vec::new(), unexpected_since: None }
    }

    pub fn add(&mut self, runtime: Box<dyn Runtime>, bias: u64) {
        self.starting.push((runtime, bias));
    }

    pub fn is_starting(&self) -> bool {
        !self.starting.is_empty()
    }

    pub fn is_attached(&self) -> bool {
        !self.attached.is_empty()
    }

    /// Attaches those that have started, and returns what to tell the user of those that are unknown.
    pub fn attach(&mut self, now: Instant) -> Vec<String> {
        let Self { memory, layouts, starting, attached, unexpected_since } = self;
        let mut notices = Vec::new();
        for (mut runtime, bias) in std::mem::take(starting) {
            let (timeouts, before) = (memory.timeouts, *layouts);
            match runtime.attach(memory, bias, layouts) {
                // What could not be read was taken for zeros.
                _ if memory.timeouts != timeouts => {
                    *layouts = before;
                    starting.push((runtime.afresh(), bias));
                }
                Ok(()) => attached.push(runtime),
                Err(Refusal::Starting) => starting.push((runtime, bias)),
                Err(Refusal::Unexpected(_))
                    if now - *unexpected_since.get_or_insert(now) < ENDING_TIME =>
                {
                    starting.push((runtime.afresh(), bias));
                }
                Err(Refusal::Unsupported(notice) | Refusal::Unexpected(notice)) => {
                    notices.push(notice);
                }
            }
        }
        layouts.choose_stages();
        memory.refresh();
        notices
    }

    pub fn thread_name(&mut self, tid: u32) -> Option<String> {
        let Self { memory, layouts, attached, .. } = self;
        memory.afresh(|memory| {
            attached.iter_mut().find_map(|it| it.thread_name(memory, layouts, tid))
        })
    }

    pub fn class_name(&mut self, class: u64) -> Option<String> {
        let Self { memory, layouts, attached, .. } = self;
        memory.afresh(|memory| attached.iter().find_map(|it| it.class_name(memory, layouts, class)))
    }

    /// `None` if the code has gone or changed since the sample, or the memory did not answer.
    pub fn read(&mut self, code: CodeRef) -> Option<Code> {
        let Self { memory, layouts, attached, .. } = self;
        // The kernel chooses the salt of a process that it knows before the agent does.
        let (layouts, timeouts) = (&Layouts { salt: code.salt, ..*layouts }, memory.timeouts);
        let is_there = |runtime: &dyn Runtime, memory: &mut LiveMemory| {
            runtime.identify(memory, layouts, code) == Some(code)
        };
        let found = memory.afresh(|memory| {
            let runtime = attached.iter_mut().find(|runtime| is_there(&***runtime, memory))?;
            let identity = memory.fetched();
            let found = runtime.read(memory, layouts, code)?;
            memory.refresh();
            (memory.fetch(&identity) && is_there(&**runtime, memory)).then_some(found)
        });
        found.filter(|_| memory.timeouts == timeouts)
    }
}

#[cfg(test)]
mod tests {
    use bytemuck::Zeroable;

    use super::*;
    use crate::runtimes::Execution;

    /// Its memory makes no sense at so many readings.
    struct Unsteady(u32);

    impl Runtime for Unsteady {
        fn execution(&self) -> Execution {
            Execution::Native
        }

        fn afresh(&self) -> Box<dyn Runtime> {
            Box::new(Self(self.0 - 1))
        }

        fn attach(&mut self, _: &mut LiveMemory, _: u64, _: &mut Layouts) -> Result<(), Refusal> {
            (self.0 == 0).then_some(()).ok_or(Refusal::Unexpected("unknown".into()))
        }

        fn identify(&self, _: &mut LiveMemory, _: &Layouts, _: CodeRef) -> Option<CodeRef> {
            None
        }

        fn read(&mut self, _: &mut LiveMemory, _: &Layouts, _: CodeRef) -> Option<Code> {
            None
        }
    }

    #[test]
    fn a_runtime_is_unknown_only_once_its_memory_has_made_no_sense_for_a_second() {
        for (bad_readings, expected) in [(2, ([0, 0, 0], true)), (3, ([0, 0, 1], false))] {
            let mut runtimes = AttachedRuntimes::new(LiveMemory::default(), Layouts::zeroed());
            runtimes.add(Box::new(Unsteady(bad_readings)), 0);
            let start = Instant::now();
            let notices =
                [0, 999, 1000].map(|ms| runtimes.attach(start + Duration::from_millis(ms)).len());
            assert_eq!((notices, runtimes.is_attached()), expected);
        }
    }
}
