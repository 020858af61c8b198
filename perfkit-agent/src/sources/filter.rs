//! What to include and exclude, by process name and cgroup, before anything is unwound.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use perfkit_common::config::rule;
use perfkit_common::maps::MAX_CGROUPS;

use crate::events::cgroup::unified_root;

/// The values are bits of [`rule`].
#[derive(Clone, Default)]
pub struct TargetFilter {
    pub(super) names: BTreeMap<[u8; 16], u32>,
    /// By folder.
    pub(super) cgroups: BTreeMap<PathBuf, u32>,
}

impl TargetFilter {
    /// Each pair is what to include and what to exclude.
    pub fn new(names: [&[String]; 2], cgroups: [&[String]; 2]) -> Result<Self> {
        for text in names.iter().chain(&cgroups).copied().flatten() {
            let is_plain = !text.is_empty() && !text.contains('*');
            ensure!(is_plain, "cannot include or exclude '{text}': write a whole name or path");
        }
        let mut rules = Self::default();
        for (names, bit) in names.into_iter().zip([rule::INCLUDE_NAME, rule::EXCLUDE_NAME]) {
            for name in names {
                // The kernel keeps 15 bytes of a name.
                let mut comm = [0; 16];
                comm[..15].iter_mut().zip(name.bytes()).for_each(|(to, from)| *to = from);
                *rules.names.entry(comm).or_default() |= bit;
            }
        }
        for (paths, bit) in cgroups.into_iter().zip([rule::INCLUDE_CGROUP, rule::EXCLUDE_CGROUP]) {
            for path in paths {
                let root = unified_root().context("rules for cgroups need cgroup v2; use -G")?;
                let inside = Path::new(path.trim_start_matches('/'));
                let inside = Path::new(path).strip_prefix(&root).unwrap_or(inside);
                *rules.cgroups.entry(root.join(inside)).or_default() |= bit;
            }
        }
        let most = rules.names.len().max(rules.cgroups.len());
        ensure!(
            most <= MAX_CGROUPS,
            "at most {MAX_CGROUPS} names, and as many cgroups, take rules"
        );
        Ok(rules)
    }

    pub(super) fn kinds(&self) -> u32 {
        self.names.values().chain(self.cgroups.values()).fold(0, |all, bits| all | bits)
    }

    /// Takes the comm of a process's main thread, padded with zeros.
    pub fn admits_name(&self, name: &[u8; 16]) -> bool {
        self.names.get(name).copied().unwrap_or(0) == self.kinds() & rule::INCLUDE_NAME
    }

    pub fn admits_cgroup(&self, folder: &Path) -> bool {
        let met = folder.ancestors().filter_map(|folder| self.cgroups.get(folder));
        met.fold(0, |all, bits| all | bits) == self.kinds() & rule::INCLUDE_CGROUP
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_exclusion_wins_and_an_inclusion_leaves_out_the_rest() {
        let admits = |rules: &[(&str, u32)]| {
            let cgroups = rules.iter().map(|&(path, bits)| (path.into(), bits)).collect();
            let rules = TargetFilter { cgroups, ..TargetFilter::default() };
            ["/a/x", "/a/b/x", "/ab"].map(|folder| rules.admits_cgroup(folder.as_ref()))
        };
        let (include, exclude) = (("/a", rule::INCLUDE_CGROUP), ("/a/b", rule::EXCLUDE_CGROUP));
        assert_eq!(admits(&[]), [true, true, true]);
        assert_eq!(admits(&[exclude]), [true, false, true]);
        assert_eq!(admits(&[include, exclude]), [true, false, false]);
    }

    #[test]
    fn a_name_is_cut_as_the_kernel_cuts_it_and_a_pattern_is_refused() {
        let include = |name: &str| TargetFilter::new([&[name.into()], &[]], [&[], &[]]);
        let names = include("systemd-journald").unwrap().names;
        assert_eq!(Vec::from_iter(names), [(*b"systemd-journal\0", rule::INCLUDE_NAME)]);
        assert!(include("java*").is_err() && include("").is_err());
    }
}
