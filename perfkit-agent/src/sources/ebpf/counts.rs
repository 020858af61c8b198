//! The two maps in which the kernel counts samples. They take turns, so none is lost or read twice.

use anyhow::{Context, Result};
use aya::maps::{ArrayOfMaps, HashMap, IterableMap, MapData};
use perfkit_common::maps::{Count, SampleKey};

use super::programs::Programs;
use crate::sys::bpf::take_entries;

type CountMap = HashMap<MapData, [u8; size_of::<SampleKey>()], [u8; size_of::<Count>()]>;

pub struct Counts {
    slot: ArrayOfMaps<MapData, CountMap>,
    /// The first is in the slot.
    maps: [CountMap; 2],
}

impl Counts {
    pub fn new(programs: &mut Programs) -> Result<Self> {
        let mut slot: ArrayOfMaps<MapData, CountMap> = programs.map("COUNTS")?;
        let maps = [programs.map("COUNTS_EVEN")?, programs.map("COUNTS_ODD")?];
        slot.set(0, &maps[0], 0).context("cannot set up the maps of counts")?;
        Ok(Self { slot, maps })
    }

    /// Returns the counts since the last call. It blocks until no program uses the old map, which
    /// takes some milliseconds.
    pub fn take(&mut self) -> Result<Vec<(SampleKey, Count)>> {
        self.slot.set(0, &self.maps[1], 0).context("cannot swap the maps of counts")?;
        self.maps.swap(0, 1);
        take_entries(self.maps[1].map()).context("cannot read the map of counts")
    }
}
