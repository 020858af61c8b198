//! Gives each thread its host, and the labels of the user and of its cgroup.

use std::collections::BTreeMap;

use crate::processes::Owner;
use crate::profile::{Map, Profile, Table, TextId, Thread, ThreadId};

#[derive(Clone, Default)]
pub struct Labels {
    /// In place of the machine's own name.
    pub host: Option<String>,
    /// These win over those of a cgroup.
    pub own: BTreeMap<String, String>,
}

impl Labels {
    pub fn apply(&self, profile: &mut Profile) {
        let host = self.host.as_deref().map(|host| profile.text(host));
        let mut of_cgroups: Map<TextId, TextId> = Map::default();
        let mut threads = Table::default();
        let machine = profile.text(&rustix::system::uname().nodename().to_string_lossy());
        let mut old = std::mem::take(&mut profile.threads);
        // For `Interval::nobody`.
        old.intern(Thread { host: machine, ..Thread::default() });
        let relabel = |(_, thread): (ThreadId, &Thread)| {
            let labels = *of_cgroups.entry(thread.cgroup).or_insert_with(|| {
                let labels = self.of_cgroup(&profile.texts[thread.cgroup]);
                profile.text(&labels)
            });
            threads.intern(Thread { host: host.unwrap_or(thread.host), labels, ..*thread })
        };
        let ids: Vec<ThreadId> = old.iter().map(relabel).collect();
        profile.threads = threads;
        profile.samples.iter_mut().for_each(|it| it.thread = ids[usize::from(it.thread)]);
    }

    /// In the form of [`Thread::labels`].
    fn of_cgroup(&self, path: &str) -> String {
        let Owner { container, pod, unit } = Owner::of(path);
        let found = [("container_id", container), ("pod_uid", pod.as_deref()), ("unit", unit)];
        let found = found.into_iter().filter_map(|(key, value)| Some((key, value?)));
        let own = self.own.iter().map(|(key, value)| (key.as_str(), value.as_str()));
        let all = BTreeMap::from_iter(found.chain(own));
        if all.is_empty() { String::new() } else { serde_json::json!(all).to_string() }
    }
}
