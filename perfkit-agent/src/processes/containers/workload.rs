//! The Deployment, StatefulSet, DaemonSet or Job that a pod belongs to.

/// What Kubernetes makes up suffixes from. It has no vowels, so few words pass for one.
const GENERATED: &str = "bcdfghjklmnpqrstvwxz2456789";
const SUFFIX: usize = 5;
/// A generated name is cut to this, at the cost of what comes before its suffix.
const LONGEST: usize = 63;

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: String,
    /// As Kubernetes spells it. A name alone does not tell a DaemonSet's pod from a Job's.
    pub kind: Option<String>,
}

impl Workload {
    fn new(name: &str, kind: Option<&str>) -> Self {
        Self { name: name.into(), kind: kind.map(Into::into) }
    }

    /// From a pod's controller, and its label `pod-template-hash`.
    pub fn of_owner(kind: &str, name: &str, hash: Option<&str>) -> Option<Self> {
        let deployment = hash.and_then(|hash| name.strip_suffix(hash)?.strip_suffix('-'));
        match (kind, deployment, cron_job(name)) {
            // A static pod.
            ("Node", ..) => None,
            ("ReplicaSet", Some(name), _) => Some(Self::new(name, Some("Deployment"))),
            ("Job", _, Some(name)) => Some(Self::new(name, Some("CronJob"))),
            _ => Some(Self::new(name, Some(kind))),
        }
    }

    /// A node keeps no owners, but each controller names its pods in a way of its own.
    pub fn of_pod_name(pod: &str, uid: &str) -> Option<Self> {
        // A static pod's uid has no dashes, and its name ends with the node's.
        let (owner, last) = pod.rsplit_once('-').filter(|_| uid.contains('-'))?;
        let is_generated = |text: &str| text.chars().all(|it| GENERATED.contains(it));
        if is_number(last) && last.len() < SUFFIX {
            return Some(Self::new(owner, Some("StatefulSet")));
        }
        if pod.len() == LONGEST && last.len() > SUFFIX {
            let (cut, suffix) = pod.split_at_checked(LONGEST - SUFFIX)?;
            return is_generated(suffix).then(|| match is_generated(last) {
                true => Self::new(owner, Some("Deployment")),
                false => Self::new(cut, None),
            });
        }
        if last.len() != SUFFIX || !is_generated(last) {
            return None;
        }
        Some(match (cron_job(owner), owner.rsplit_once('-')) {
            (Some(name), _) => Self::new(name, Some("CronJob")),
            (_, Some((name, hash))) if (6..=10).contains(&hash.len()) && is_hash(hash) => {
                Self::new(name, Some("Deployment"))
            }
            _ => Self::new(owner, None),
        })
    }
}

/// A template's hash is a decimal number, each of whose digits is spelt as one of these.
fn is_hash(text: &str) -> bool {
    text.chars().all(|it| "456789bcdf".contains(it))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// A CronJob names each Job after the minute since 1970 at which it is due.
fn cron_job(job: &str) -> Option<&str> {
    let (name, minute) = job.rsplit_once('-')?;
    (minute.len() == 8 && is_number(minute) && minute.starts_with(['2', '3'])).then_some(name)
}
