//! The pprof labels of Go 1.18 to 1.26. Its frames are those of any compiled program.

use std::collections::BTreeMap;

use perfkit_common::runtimes::go::{Layout, MAX_KEYS, MAX_VALUE, key_hash};
use perfkit_common::runtimes::{CodeRef, Layouts};

use super::{Code, Execution, LiveMemory, Refusal, Runtime, Wanted};
use crate::binaries::Binary;

/// Since 1.18, `.go.buildinfo` has the length of the version here, and then the version.
const VERSION_AT: usize = 32;

/// Or else the version that is not known.
#[derive(Clone)]
struct Go(Result<Layout, String>);

pub fn recognise(binary: &Binary, wanted: &Wanted) -> Option<Box<dyn Runtime>> {
    let section = binary.elf().section(".go.buildinfo").filter(|_| !wanted.go_labels.is_empty())?;
    let info = binary.read(section.offset, section.size.min(64))?;
    let version = info.get(VERSION_AT + 1..).and_then(|text| text.strip_prefix(b"go1."));
    let minor = version.map_or(0, |text| {
        let digits = text.iter().take_while(|it| it.is_ascii_digit()).take(3);
        digits.fold(0, |minor, digit| minor * 10 + u32::from(digit - b'0'))
    });
    // From the debug information of a program of each version.
    let (goroutine_labels, thread_goroutine) = match minor {
        18..=20 => (360, 192),
        21 | 22 => (344, 192),
        23 | 24 => (352, 192),
        25 => (344, 184),
        26 => (352, 184),
        0 => return Some(Box::new(Go(Err("no released version since 1.18".into())))),
        _ => return Some(Box::new(Go(Err(format!("1.{minor}"))))),
    };
    let mut keys = [0; MAX_KEYS];
    keys.iter_mut().zip(&wanted.go_labels).for_each(|(hash, key)| *hash = key_hash(key.as_bytes()));
    let are_in_map = (minor < 24).into();
    Some(Box::new(Go(Ok(Layout { keys, goroutine_labels, thread_goroutine, are_in_map }))))
}

/// The labels that follow a stack, in the form of [`Thread::labels`](crate::profile::Thread::labels).
pub fn labels(mut words: &[u64], keys: &[String]) -> String {
    let mut all = BTreeMap::new();
    while let Some(&head) = words.split_off_first() {
        let len = (head as u32 as usize).min(MAX_VALUE);
        let Some((key, value)) =
            keys.get((head >> 32) as usize).zip(words.split_off(..len.div_ceil(8)))
        else {
            break;
        };
        all.insert(key, String::from_utf8_lossy(&bytemuck::cast_slice(value)[..len]));
    }
    if all.is_empty() {
        String::new()
    } else {
        serde_json::to_string(&all).expect("its keys are text")
    }
}

impl Runtime for Go {
    fn execution(&self) -> Execution {
        Execution::Native
    }

    fn afresh(&self) -> Box<dyn Runtime> {
        Box::new(self.clone())
    }

    fn attach(&mut self, _: &mut LiveMemory, _: u64, layouts: &mut Layouts) -> Result<(), Refusal> {
        layouts.go = self.0.clone().map_err(|version| {
            Refusal::Unsupported(format!(
                "a Go program ({version}) has no labels on its samples: perfkit knows Go 1.18 to 1.26"
            ))
        })?;
        Ok(())
    }

    fn identify(&self, _: &mut LiveMemory, _: &Layouts, _: CodeRef) -> Option<CodeRef> {
        None
    }

    fn read(&mut self, _: &mut LiveMemory, _: &Layouts, _: CodeRef) -> Option<Code> {
        None
    }
}
