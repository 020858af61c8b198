//! The two maps in which the kernel counts samples. They take turns, so none is lost or read twice.

use anyhow::{Context, Result};
use aya::maps::{ArrayOfMaps, HashMap, IterableMap, MapData};
use perfkit_common::maps::{Count, MAX_COUNTS, SampleKey};

use crate::sys::bpf::take_entries;

/// `BPF_F_NO_PREALLOC`, as in the program's declaration of these maps.
const NO_PREALLOC: u32 = 1;

type CountMap = HashMap<MapData, [u8; size_of::<SampleKey>()], [u8; size_of::<Count>()]>;

pub struct Counts {
    slot: ArrayOfMaps<MapData, CountMap>,
    /// The first is in the slot.
    maps: [CountMap; 2],
}

impl Counts {
    pub fn new(mut slot: ArrayOfMaps<MapData, CountMap>) -> Result<Self> {
        let create =
            || CountMap::create(MAX_COUNTS as u32, NO_PREALLOC).context("cannot create a map");
        let maps = [create()?, create()?];
        slot.set(0, &maps[0], 0)?;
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
