//! Gives the kernel program a [`TargetFilter`].

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use anyhow::Result;
use aya::maps::{HashMap, MapData};

use super::programs::Programs;
use crate::sources::TargetFilter;

pub fn install(filter: &TargetFilter, programs: &mut Programs) -> Result<Option<CgroupFilter>> {
    if filter.kinds() == 0 {
        return Ok(None);
    }
    let mut names: HashMap<MapData, [u8; 16], u32> = programs.map("NAME_RULES")?;
    filter.names.iter().try_for_each(|(name, bits)| names.insert(name, bits, 0))?;
    let folders = filter.cgroups.iter().map(|(path, &bits)| (path.clone(), bits, None)).collect();
    let mut cgroups = CgroupFilter { ids: programs.map("CGROUP_RULES")?, folders };
    cgroups.refresh();
    Ok(Some(cgroups))
}

/// A service that restarts has a new cgroup, with another id, at the same path.
pub struct CgroupFilter {
    ids: HashMap<MapData, u64, u32>,
    folders: Vec<(PathBuf, u32, Option<u64>)>,
}

impl CgroupFilter {
    pub fn created(&mut self, path: &str) {
        if self.folders.iter().any(|(folder, ..)| folder.ends_with(path.trim_start_matches('/'))) {
            self.refresh();
        }
    }

    pub fn refresh(&mut self) {
        for (folder, bits, known) in &mut self.folders {
            let id =
                folder.metadata().ok().map(|found| found.ino()).filter(|&id| Some(id) != *known);
            let Some(id) = id else { continue };
            let removed = known.replace(id).map_or(Ok(()), |old| self.ids.remove(&old));
            if let Err(error) = self.ids.insert(id, *bits, 0).and(removed) {
                log::warn!("cannot apply the rule for {}: {error}", folder.display());
            }
        }
    }
}
