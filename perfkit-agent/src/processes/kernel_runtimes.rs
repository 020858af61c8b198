//! Tells the kernel's unwinder of each process's runtimes, and has their stages loaded.

use anyhow::Result;
use aya::maps::{HashMap, MapData, MapError};
use perfkit_common::runtimes::{Layouts, STAGES};

use crate::sys::bpf::KernelMap;

type LayoutBytes = [u8; size_of::<Layouts>()];

pub struct KernelRuntimes {
    pub by_pid: KernelMap<u32, LayoutBytes>,
    /// Takes a place in [`STAGES`].
    load_stage: Box<dyn FnMut(usize) -> Result<()>>,
    is_tried: [bool; STAGES.len()],
}

impl KernelRuntimes {
    pub fn new(
        map: HashMap<MapData, u32, LayoutBytes>,
        load_stage: impl FnMut(usize) -> Result<()> + 'static,
    ) -> Self {
        Self {
            by_pid: KernelMap(Some(map)),
            load_stage: Box::new(load_stage),
            is_tried: [false; _],
        }
    }

    /// For a source that has no kernel programs.
    pub fn absent() -> Self {
        Self { by_pid: KernelMap(None), load_stage: Box::new(|_| Ok(())), is_tried: [false; _] }
    }

    /// Waits for the verifier if this is the first process of a runtime. The entry goes in before
    /// that, so that stacks of generated code are copied for the agent meanwhile. The first stage
    /// serves only later processes, and is loaded last.
    pub fn insert(&mut self, pid: u32, layouts: &Layouts) -> Result<(), MapError> {
        self.by_pid.insert(pid, *bytemuck::cast_ref(layouts))?;
        for stage in (0..STAGES.len()).rev() {
            if layouts.stages() >> stage & 1 != 0
                && !std::mem::replace(&mut self.is_tried[stage], true)
                && let Err(error) = (self.load_stage)(stage)
            {
                log::warn!("some {} frames will be missing: {error:#}", STAGES[stage]);
            }
        }
        Ok(())
    }

    pub fn load_all_stages(&mut self) -> Result<()> {
        (0..STAGES.len()).try_for_each(&mut self.load_stage)
    }
}
