//! The runtimes of one process, and the memory that they are read from.

use perfkit_common::runtimes::{CodeRef, Layouts};

use super::deadline::in_time;
use super::{Code, LiveMemory, Refusal, Runtime};

pub struct AttachedRuntimes {
    pub memory: LiveMemory,
    pub layouts: Layouts,
    /// Each with the bias of its file.
    starting: Vec<(Box<dyn Runtime>, u64)>,
    attached: Vec<Box<dyn Runtime>>,
}

impl AttachedRuntimes {
    pub fn new(memory: LiveMemory, layouts: Layouts) -> Self {
        Self { memory, layouts, starting: Vec::new(), attached: Vec::new() }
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
    pub fn attach(&mut self) -> Vec<String> {
        let attach = |Self { memory, layouts, starting, attached }: &mut Self| {
            let mut notices = Vec::new();
            for (mut runtime, bias) in std::mem::take(starting) {
                match runtime.attach(memory, bias, layouts) {
                    Ok(()) => attached.push(runtime),
                    Err(Refusal::Starting) => starting.push((runtime, bias)),
                    Err(Refusal::Unsupported(notice)) => notices.push(notice),
                }
            }
            notices
        };
        self.in_time(attach).unwrap_or_default()
    }

    /// `None` if the code has gone or changed since the sample.
    pub fn read(&mut self, code: CodeRef) -> Option<Code> {
        self.in_time(move |Self { memory, layouts, attached, .. }| {
            let is_there = |runtime: &dyn Runtime, memory: &mut LiveMemory| {
                memory.refresh();
                runtime.identify(memory, layouts, code) == Some(code)
            };
            let runtime = attached.iter_mut().find(|runtime| is_there(&***runtime, memory))?;
            runtime.read(memory, layouts, code).filter(|_| is_there(&**runtime, memory))
        })?
    }

    /// After a job that got stuck, there are no runtimes and no memory.
    fn in_time<T: Send + 'static>(
        &mut self,
        job: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> Option<T> {
        let mut lent = std::mem::replace(self, Self::new(LiveMemory::default(), self.layouts));
        let outcome;
        (outcome, *self) = in_time(move || (job(&mut lent), lent))?;
        self.memory.refresh();
        Some(outcome)
    }
}
