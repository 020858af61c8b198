//! The names of containers and pods.
//!
//! An engine deletes what it knows of a container when that ends, so a thread looks each one up as
//! soon as its cgroup appears.

mod api_server;
mod engines;
mod records;
#[cfg(test)]
mod tests;
mod workload;

use std::num::NonZeroUsize;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::Result;
use lru::LruCache;

use super::owner::Owner;
pub use api_server::{ApiServer, Pods};
use engines::Engines;
use records::Container;
use workload::Workload;

const KEPT: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
const QUEUE: usize = 1024;
/// A container without a name is looked for again at once, and then at twice its age, up to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

pub struct Containers {
    known: Arc<Known>,
    new_cgroups: SyncSender<String>,
}

struct Known {
    engines: Engines,
    by_id: Mutex<LruCache<String, Entry>>,
    pods: Option<Pods>,
}

#[derive(Clone)]
enum Entry {
    Found(Arc<Container>),
    Missing { since: Instant, next_try: Instant },
}

impl Containers {
    pub fn start(pods: Option<Pods>) -> Result<Arc<Self>> {
        let by_id = Mutex::new(LruCache::sparse(KEPT));
        let known = Arc::new(Known { engines: Engines::default(), by_id, pods });
        let ((new_cgroups, queue), own) = (mpsc::sync_channel::<String>(QUEUE), known.clone());
        std::thread::Builder::new().name("containers".into()).spawn(move || {
            for cgroup in queue {
                let owner = Owner::of(&cgroup);
                let container = own.find(&owner, &cgroup);
                if let Some(((pods, uid), container)) =
                    own.pods.as_ref().zip(owner.pod).zip(container)
                {
                    container.pod.iter().for_each(|pod| pods.request(pod, &uid));
                }
            }
        })?;
        Ok(Arc::new(Self { known, new_cgroups }))
    }

    /// Has a cgroup's container looked up, if it is one. This never waits.
    pub fn prefetch(&self, cgroup: &str) {
        if Owner::of(cgroup).container.is_some() {
            let _ = self.new_cgroups.try_send(cgroup.into());
        }
    }

    /// The labels of a cgroup. `patience` is how long the API server may be waited for.
    pub fn labels(&self, cgroup: &str, patience: Duration) -> Vec<(String, String)> {
        let owner = Owner::of(cgroup);
        let mut labels = Vec::new();
        let mut add = |key: &str, value: Option<&str>| {
            labels.extend(value.map(|value| (key.to_owned(), value.to_owned())))
        };
        add("container_id", owner.container);
        add("pod_uid", owner.pod.as_deref());
        add("unit", owner.unit);
        let Some(container) = self.known.find(&owner, cgroup) else { return labels };
        add("container", container.name.as_deref());
        add("image", container.image.as_deref());
        let Some(pod) = &container.pod else { return labels };
        add("namespace", Some(&pod.namespace));
        add("pod", Some(&pod.name));
        // Seen from inside a pod, the paths of its own containers lack the pod's part.
        let Some(uid) = &owner.pod else { return labels };
        let metadata = self.known.pods.as_ref().and_then(|pods| pods.get(pod, uid, patience));
        let workload = match &metadata {
            Some(metadata) => metadata.workload.clone(),
            None => Workload::of_pod_name(&pod.name, uid),
        };
        add("workload", workload.as_ref().map(|it| &*it.name));
        add("workload_kind", workload.as_ref().and_then(|it| it.kind.as_deref()));
        for (key, value) in metadata.iter().flat_map(|it| &it.labels) {
            add(&format!("k8s.pod.label.{key}"), Some(value));
        }
        labels
    }
}

impl Known {
    fn find(&self, owner: &Owner<'_>, cgroup: &str) -> Option<Arc<Container>> {
        let (id, now) = (owner.container?, Instant::now());
        let since = match self.by_id().get(id).cloned() {
            Some(Entry::Found(container)) => return Some(container),
            Some(Entry::Missing { next_try, .. }) if now < next_try => return None,
            Some(Entry::Missing { since, .. }) => since,
            None => now,
        };
        let found = self.engines.find(id, owner.pod.is_some(), cgroup).map(Arc::new);
        let missing = Entry::Missing { since, next_try: now + (now - since).min(LONGEST_PAUSE) };
        let mut by_id = self.by_id();
        // The other thread may have been in time for it.
        if let Some(Entry::Found(container)) = by_id.get(id) {
            return Some(container.clone());
        }
        by_id.put(id.into(), found.clone().map_or(missing, Entry::Found));
        found
    }

    fn by_id(&self) -> MutexGuard<'_, LruCache<String, Entry>> {
        self.by_id.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
