//! Pods' own labels and owners, from the Kubernetes API server. It takes only the right to get pods.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use lru::LruCache;
use reqwest::blocking::Client;
use reqwest::header::ACCEPT;
use reqwest::{Certificate, StatusCode, Url, redirect};
use serde::Deserialize;

use super::records::Pod;
use super::workload::Workload;
use crate::processes::program::bounded_name;
use crate::{net, small_file};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// This leaves out the pod's specification, which may hold secrets.
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 2 << 20;
const KEPT: NonZeroUsize = NonZeroUsize::new(2048).unwrap();
const QUEUE: usize = 512;
/// Labels can be edited, so those of a pod that is sampled are read again this often.
const REFRESH: Duration = Duration::from_secs(600);
const RETRY: Duration = Duration::from_secs(30);

pub struct Metadata {
    pub workload: Option<Workload>,
    pub labels: Vec<(String, String)>,
}

pub struct ApiServer {
    url: Url,
    client: Client,
    /// The labels that are wanted.
    keys: Vec<String>,
}

impl ApiServer {
    /// Takes what Kubernetes gives to a pod, and contacts nothing.
    pub fn of_this_pod(keys: &[String]) -> Result<Self> {
        let [host, port] =
            ["KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"].map(std::env::var);
        let (Ok(host), Ok(port)) = (host, port) else {
            bail!("it works only in a pod, and KUBERNETES_SERVICE_HOST is not set; leave it out")
        };
        let host = if host.contains(':') { format!("[{host}]") } else { host };
        let url =
            Url::parse(&format!("https://{host}:{port}")).context("bad KUBERNETES_SERVICE_HOST")?;
        let authorities = Certificate::from_pem_bundle(account_file("ca.crt")?.as_bytes())?;
        let builder =
            net::http_builder(url.as_str(), TIMEOUT).no_proxy().redirect(redirect::Policy::none());
        Ok(Self { url, client: builder.tls_certs_only(authorities).build()?, keys: keys.into() })
    }

    /// Whether the server lets this pod's account get pods.
    pub fn check(&self) -> Result<()> {
        let none = Pod { namespace: "default".into(), name: "perfkit-doctor".into() };
        self.get(&none, "").map(drop)
    }

    /// `None` if the pod has gone.
    fn get(&self, pod: &Pod, uid: &str) -> Result<Option<Metadata>> {
        let mut url = self.url.clone();
        let path = ["api", "v1", "namespaces", &pod.namespace, "pods", &pod.name];
        url.path_segments_mut().expect("an https URL has a path").extend(path);
        // The kubelet replaces the token before it expires.
        let request = self.client.get(url).bearer_auth(account_file("token")?.trim());
        let response = request.header(ACCEPT, METADATA_ONLY).send()?;
        match response.status() {
            StatusCode::OK => parse(&small_file::text(response, MAX_BYTES)?, uid, &self.keys),
            StatusCode::NOT_FOUND => Ok(None),
            StatusCode::FORBIDDEN => bail!(
                "the API server forbids it; bind the pod's account to a ClusterRole that may get pods"
            ),
            status => bail!("the API server answered {status}"),
        }
    }
}

fn account_file(name: &str) -> Result<String> {
    let path = Path::new(ACCOUNT).join(name);
    let read = || small_file::text(std::fs::File::open(&path)?, MAX_BYTES);
    read().with_context(|| {
        format!("cannot read {}; set automountServiceAccountToken: true", path.display())
    })
}

pub fn parse(json: &str, uid: &str, keys: &[String]) -> Result<Option<Metadata>> {
    #[derive(Deserialize)]
    struct Object {
        metadata: Fields,
    }
    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    struct Fields {
        uid: String,
        labels: BTreeMap<String, String>,
        owner_references: Vec<Owner>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Owner {
        kind: String,
        name: String,
        controller: bool,
    }
    let fields = serde_json::from_str::<Object>(json)?.metadata;
    // Another pod may have taken the name. A static pod has another uid on the server.
    if fields.uid != uid && uid.contains('-') {
        return Ok(None);
    }
    let name = |text: &String| bounded_name(text.as_bytes());
    let hash = fields.labels.get("pod-template-hash").map(String::as_str);
    let owner = fields.owner_references.iter().find(|owner| owner.controller);
    let workload =
        owner.and_then(|it| Workload::of_owner(&name(&it.kind)?, &name(&it.name)?, hash));
    let labels = keys.iter().filter_map(|key| Some((key.clone(), name(fields.labels.get(key)?)?)));
    Ok(Some(Metadata { workload, labels: labels.collect() }))
}

/// Asks on a thread of its own, and keeps the answers by the pods' uids.
pub struct Pods {
    answers: Arc<Answers>,
    requests: SyncSender<(Pod, String)>,
}

struct Answers {
    by_uid: Mutex<LruCache<String, Answer>>,
    arrived: Condvar,
}

#[derive(Default)]
struct Answer {
    metadata: Option<Arc<Metadata>>,
    is_awaited: bool,
    good_until: Option<Instant>,
}

impl Answers {
    fn lock(&self) -> MutexGuard<'_, LruCache<String, Answer>> {
        self.by_uid.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Pods {
    pub fn start(server: ApiServer) -> Result<Self> {
        let by_uid = Mutex::new(LruCache::sparse(KEPT));
        let answers = Arc::new(Answers { by_uid, arrived: Condvar::new() });
        let ((requests, queue), own) =
            (mpsc::sync_channel::<(Pod, String)>(QUEUE), answers.clone());
        std::thread::Builder::new().name("pods".into()).spawn(move || {
            let mut is_failing = false;
            for (pod, uid) in queue {
                let outcome = server.get(&pod, &uid);
                if let (Err(error), false) = (&outcome, is_failing) {
                    log::warn!("cannot get pods' labels: {error:#}");
                }
                is_failing = outcome.is_err();
                if let Some(answer) = own.lock().get_mut(&uid) {
                    let metadata = outcome.ok().flatten().map(Arc::new).or(answer.metadata.take());
                    let good_until =
                        Some(Instant::now() + if is_failing { RETRY } else { REFRESH });
                    *answer = Answer { metadata, is_awaited: false, good_until };
                }
                own.arrived.notify_all();
            }
        })?;
        Ok(Self { answers, requests })
    }

    /// Asks, unless the answer is fresh or on its way.
    pub(super) fn request(&self, pod: &Pod, uid: &str) {
        let mut by_uid = self.answers.lock();
        let answer = by_uid.get_or_insert_mut(uid.into(), Answer::default);
        if !answer.is_awaited && answer.good_until.is_none_or(|time| time < Instant::now()) {
            answer.is_awaited = self.requests.try_send((pod.clone(), uid.into())).is_ok();
        }
    }

    /// Waits only for a pod's first answer.
    pub(super) fn get(&self, pod: &Pod, uid: &str, patience: Duration) -> Option<Arc<Metadata>> {
        self.request(pod, uid);
        let is_first = |by_uid: &mut LruCache<String, Answer>| {
            by_uid.peek(uid).is_some_and(|it| it.is_awaited && it.good_until.is_none())
        };
        let waited =
            self.answers.arrived.wait_timeout_while(self.answers.lock(), patience, is_first);
        waited.ok()?.0.peek(uid)?.metadata.clone()
    }
}
