//! The open events of a target. Cgroups can be added and removed while they count.

use std::collections::HashMap;
use std::fs::File;
use std::os::fd::AsFd;

use anyhow::{Context, Result};

use super::event::Event;
use super::group::Group;
use super::ledger::Ledger;
use crate::events::Cgroup;
use crate::sys::perf_event::{Reading, Who};

/// Up to this many cgroups, events of their own cost less than loading the eBPF programs.
const FEW_CGROUPS: usize = 8;

/// What a cgroup, or a target of another kind, has counted.
pub struct Gain {
    pub cgroup: Option<String>,
    /// For each of the counter's CPUs, a reading of each event.
    pub readings: Vec<Vec<Reading>>,
}

pub struct Counter {
    pub events: Vec<Event>,
    /// A single `None` where tasks are followed to any CPU.
    pub cpus: Vec<Option<u32>>,
    subjects: Vec<Subject>,
    ledger: Option<Ledger>,
    enabled: bool,
}

struct Subject {
    cgroup: Option<Cgroup>,
    /// It has either events of its own or a slot in the ledger.
    groups: Vec<Group>,
    slot: Option<u32>,
    /// What has not been taken yet.
    pending: Vec<Vec<Reading>>,
}

impl Counter {
    /// One that counts nobody yet, and is disabled.
    pub fn new(events: Vec<Event>, cpus: Vec<Option<u32>>) -> Self {
        Self { events, cpus, subjects: Vec::new(), ledger: None, enabled: false }
    }

    /// Counts these tasks, or everything, as one.
    pub fn add(&mut self, all: &[Who<'_>]) -> Result<()> {
        let groups = self.open(all)?;
        self.subjects.push(Subject { cgroup: None, groups, slot: None, pending: self.zeros() });
        Ok(())
    }

    /// Chooses how to count up to `capacity` cgroups, and adds the first of them.
    pub fn start_cgroups(&mut self, cgroups: &[Cgroup], capacity: usize) -> Result<()> {
        let v1 = cgroups.first().is_some_and(|cgroup| cgroup.v1);
        let cpus = Vec::from_iter(self.cpus.iter().flatten().copied());
        let mut start = |with_ebpf: bool| {
            (self.subjects, self.ledger) = (Vec::new(), None);
            if with_ebpf {
                self.ledger = Some(Ledger::open(&self.events, &cpus, capacity, v1)?);
            }
            log::debug!("counting cgroups {} eBPF", if with_ebpf { "with" } else { "without" });
            self.add_cgroups(cgroups)
        };
        let many = capacity > FEW_CGROUPS;
        start(many).or_else(|first| {
            log::debug!("trying the other way to count cgroups: {first:#}");
            start(!many)
                .with_context(|| format!("{first:#}; the other way to count cgroups failed too"))
        })
    }

    /// Counts these cgroups too, from now on.
    pub fn add_cgroups(&mut self, cgroups: &[Cgroup]) -> Result<()> {
        // What was counted so far must not reach a new ancestor.
        self.collect()?;
        for cgroup in cgroups {
            let slot = self.ledger.as_mut().map(|ledger| ledger.add(cgroup)).transpose()?;
            let groups = match slot.map_or_else(|| self.open_cgroup(cgroup), |_| Ok(Vec::new())) {
                Err(_) if !cgroup.exists() => Vec::new(),
                groups => groups.with_context(|| format!("in the cgroup {}", cgroup.name))?,
            };
            self.subjects.push(Subject {
                cgroup: Some(cgroup.clone()),
                groups,
                slot,
                pending: self.zeros(),
            });
        }
        self.ledger.as_mut().map_or(Ok(()), Ledger::settle)
    }

    /// Stops counting the cgroups that `is_done` picks, and drops what was not taken from them.
    pub fn remove_cgroups(&mut self, is_done: impl Fn(&Cgroup) -> bool) -> Result<()> {
        let done =
            Vec::from_iter(self.subjects.iter().map(|s| s.cgroup.as_ref().is_some_and(&is_done)));
        if !done.contains(&true) {
            return Ok(());
        }
        for (subject, _) in self.subjects.iter().zip(&done).filter(|(_, done)| **done) {
            if let (Some(ledger), Some(cgroup), Some(slot)) =
                (&mut self.ledger, &subject.cgroup, subject.slot)
            {
                ledger.remove(cgroup, slot)?;
            }
        }
        // Their last counts still belong to their ancestors.
        self.collect()?;
        let mut done = done.into_iter();
        self.subjects.retain(|_| done.next() == Some(false));
        Ok(())
    }

    /// Opens everything anew, since these CPUs have come online. It is not for a target of tasks.
    /// One that was never counted is added if the target is on every CPU.
    pub fn admit(&mut self, arrivals: &[u32], is_everywhere: bool) -> Result<()> {
        let is_wanted = |&&cpu: &&u32| is_everywhere || self.cpus.contains(&Some(cpu));
        let arrivals = Vec::from_iter(arrivals.iter().filter(is_wanted));
        if arrivals.is_empty() {
            return Ok(());
        }
        self.collect()?;
        let known = self.cpus.clone();
        for &&cpu in &arrivals {
            let Err(place) = self.cpus.binary_search(&Some(cpu)) else { continue };
            self.cpus.insert(place, Some(cpu));
            for subject in &mut self.subjects {
                subject.pending.insert(place, vec![Reading::default(); self.events.len()]);
            }
        }
        self.reopen()?;
        for &cpu in arrivals {
            if known.contains(&Some(cpu)) {
                log::warn!("CPU {cpu} has come back online, and is counted again from now on");
            } else {
                log::warn!("CPU {cpu} has come online, and is counted from now on");
            }
        }
        Ok(())
    }

    fn reopen(&mut self) -> Result<()> {
        if let Some(old) = &self.ledger {
            let cpus = Vec::from_iter(self.cpus.iter().flatten().copied());
            let mut ledger = old.reopen(&self.events, &cpus)?;
            for Subject { cgroup, slot, .. } in &mut self.subjects {
                *slot = cgroup.as_ref().map(|cgroup| ledger.add(cgroup)).transpose()?;
            }
            ledger.settle()?;
            self.ledger = Some(ledger);
            return self.switch(self.enabled);
        }
        for index in 0..self.subjects.len() {
            self.subjects[index].groups = match &self.subjects[index].cgroup {
                Some(cgroup) if !cgroup.exists() => Vec::new(),
                Some(cgroup) => self.open_cgroup(cgroup)?,
                None => self.open(&[Who::Anyone])?,
            };
        }
        Ok(())
    }

    pub fn switch(&mut self, on: bool) -> Result<()> {
        if on && !self.enabled && self.ledger.is_some() {
            // An untimed ledger has taken the wait so far for running time.
            self.collect()?;
            let zeros = self.zeros();
            self.subjects.iter_mut().for_each(|subject| subject.pending.clone_from(&zeros));
        }
        self.enabled = on;
        let own = self.subjects.iter().flat_map(|subject| &subject.groups);
        let all = own.chain(self.ledger.iter().flat_map(|ledger| &ledger.groups));
        // A child that is being forked copies the old state, and is not yet in the list that the
        // kernel goes through. The second pass finds it.
        all.clone().chain(all).try_for_each(|group| group.switch(on))
    }

    /// What was counted since the last call. A cgroup that is gone appears one last time.
    pub fn take(&mut self) -> Result<Vec<Gain>> {
        // Looking first makes sure that nothing is counted after a cgroup's last reading.
        let cgroups = self.subjects.iter().filter_map(|subject| subject.cgroup.as_ref());
        let gone = Vec::from_iter(cgroups.filter(|cgroup| !cgroup.exists()).cloned());
        self.collect()?;
        let zeros = self.zeros();
        let gains = Vec::from_iter(self.subjects.iter_mut().map(|subject| Gain {
            cgroup: subject.cgroup.as_ref().map(|cgroup| cgroup.name.clone()),
            readings: std::mem::replace(&mut subject.pending, zeros.clone()),
        }));
        self.remove_cgroups(|cgroup| gone.contains(cgroup))?;
        Ok(gains)
    }

    fn collect(&mut self) -> Result<()> {
        let Some(ledger) = &mut self.ledger else {
            for Subject { groups, pending, .. } in &mut self.subjects {
                for (group, place) in groups.iter_mut().zip((0..self.cpus.len()).cycle()) {
                    add(&mut pending[place], &group.take());
                }
            }
            return Ok(());
        };
        ledger.settle()?;
        for (index, heirs) in lineages(&self.subjects).into_iter().enumerate() {
            let Some(slot) = self.subjects[index].slot else { continue };
            for (place, &cpu) in self.cpus.iter().flatten().enumerate() {
                let gain = Vec::from_iter(ledger.take(slot, cpu));
                heirs.iter().for_each(|&heir| add(&mut self.subjects[heir].pending[place], &gain));
            }
        }
        Ok(())
    }

    fn open_cgroup(&self, cgroup: &Cgroup) -> Result<Vec<Group>> {
        let folder = File::open(&cgroup.path).context("cannot open its folder")?;
        self.open(&[Who::Cgroup(folder.as_fd())])
    }

    /// A group for each of `all` on each CPU, in that order.
    fn open(&self, all: &[Who<'_>]) -> Result<Vec<Group>> {
        let places = all.iter().flat_map(|&who| self.cpus.iter().map(move |&cpu| (who, cpu)));
        let groups: Vec<_> =
            places.map(|(who, cpu)| Group::open(&self.events, who, cpu)).collect::<Result<_>>()?;
        if self.enabled {
            groups.iter().try_for_each(|group| group.switch(true))?;
        }
        Ok(groups)
    }

    fn zeros(&self) -> Vec<Vec<Reading>> {
        vec![vec![Reading::default(); self.events.len()]; self.cpus.len()]
    }
}

/// For each cgroup, its own index and those of its ancestors.
fn lineages(subjects: &[Subject]) -> Vec<Vec<usize>> {
    let paths = || subjects.iter().map(|subject| subject.cgroup.as_ref().map(|c| c.path.as_path()));
    let indexes: HashMap<_, _> = paths().zip(0..).collect();
    let lineage = |(path, own): (Option<&std::path::Path>, usize)| {
        let ancestors = path.into_iter().flat_map(|path| path.ancestors().skip(1));
        ancestors.filter_map(|path| indexes.get(&Some(path)).copied()).chain([own]).collect()
    };
    paths().zip(0..).map(lineage).collect()
}

fn add(sums: &mut [Reading], gains: &[Reading]) {
    for (sum, gain) in sums.iter_mut().zip(gains) {
        *sum = *sum + *gain;
    }
}
