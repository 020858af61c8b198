//! The name of a sample's service, which is never a pid or an id.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

/// Each name is a series on a server, and any process can make up new ones.
const MAX_NAMES: usize = 1000;
/// A name that has had no samples for this long makes room for another.
const KEEP: Duration = Duration::from_secs(3600);

#[derive(Default)]
pub struct ServiceNames {
    of_environments: Recent,
    of_executables: Recent,
}

impl ServiceNames {
    /// `variable` is the process's `OTEL_SERVICE_NAME`, or empty, and `labels` are its cgroup's.
    pub fn choose<'a>(
        &mut self,
        variable: &'a str,
        labels: &'a BTreeMap<String, String>,
        executable: &'a str,
    ) -> &'a str {
        let label = |key| labels.get(key).map(String::as_str);
        let id = label("container_id");
        let is_id = |name: &&str| name.len() >= 12 && id.is_some_and(|id| id.starts_with(name));
        self.of_environments
            .admit(variable)
            .or(label("workload"))
            .or(label("container").filter(|name| !is_id(name)))
            // The unit around a container is its engine's.
            .or(label("unit").filter(|_| id.is_none()).and_then(unit_name))
            .or_else(|| self.of_executables.admit(executable))
            .unwrap_or("other")
    }
}

#[derive(Default)]
struct Recent {
    last_seen: HashMap<String, Instant>,
    /// While it is full, when to look for room again.
    next_sweep: Option<Instant>,
}

impl Recent {
    fn admit<'a>(&mut self, name: &'a str) -> Option<&'a str> {
        let now = Instant::now();
        if name.is_empty() {
            return None;
        }
        if self.last_seen.len() >= MAX_NAMES && !self.last_seen.contains_key(name) {
            if self.next_sweep.is_some_and(|time| now < time) {
                return None;
            }
            self.last_seen.retain(|_, seen| now - *seen < KEEP);
            if self.last_seen.len() >= MAX_NAMES {
                if self.next_sweep.replace(now + KEEP / 60).is_none() {
                    log::warn!(
                        "processes have used {MAX_NAMES} names in an hour; more name no service"
                    );
                }
                return None;
            }
        }
        self.last_seen.insert(name.into(), now);
        Some(name)
    }
}

/// Without its suffix. systemd numbers sessions, connections and the units that it makes up.
fn unit_name(unit: &str) -> Option<&str> {
    let (name, suffix) = unit.rsplit_once('.')?;
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|it| it.is_ascii_digit());
    let is_id = |part: &str| {
        let is_hex = part.len() >= 16 && part.bytes().all(|it| it.is_ascii_hexdigit());
        is_number(part) || is_hex
    };
    // As in `run-u12` and `session-c1`.
    let has_id = |name: &str| {
        name.split('-').skip(1).any(|part| is_id(part) || part.get(1..).is_some_and(is_id))
    };
    match name.split_once('@') {
        // A connection's instance is its number, and then its addresses or its peer.
        Some((template, instance))
            if is_id(instance) || instance.contains(':') || instance.split('-').all(is_id) =>
        {
            (template != "user").then_some(template)
        }
        None if (suffix == "scope" || name.starts_with("run-")) && has_id(name) => None,
        _ => Some(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(names: &mut ServiceNames, variable: &str, labels: &[(&str, &str)]) -> String {
        let labels = labels.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        names.choose(variable, &labels, "java").into()
    }

    #[test]
    fn the_first_source_that_has_a_name_wins() {
        let names = &mut ServiceNames::default();
        let labels = [("workload", "web"), ("container", "app"), ("unit", "shop.service")];
        assert_eq!(choose(names, "cart", &labels), "cart");
        let all = [0, 1, 2, 3].map(|skipped| choose(names, "", &labels[skipped..]));
        assert_eq!(all, ["web", "app", "shop", "java"]);
        let id = "ab".repeat(32);
        let unnamed = [("container_id", &*id), ("container", &id), ("unit", "containerd.service")];
        assert_eq!(choose(names, "", &unnamed), "java");
    }

    #[test]
    fn a_unit_never_gives_an_id() {
        for (unit, name) in [
            ("worker-2.service", Some("worker-2")),
            ("postgresql@15-main.service", Some("postgresql@15-main")),
            ("init.scope", Some("init")),
            ("sshd@3-10.0.0.1:22-10.0.0.2:5150.service", Some("sshd")),
            ("systemd-coredump@0-4242-0.service", Some("systemd-coredump")),
            ("user@1000.service", None),
            ("session-12.scope", None),
            ("session-c1.scope", None),
            ("run-u7.service", None),
            ("run-r9c0ffee0123456789abcdef012345678.service", None),
            ("app-gnome-firefox-4242.scope", None),
        ] {
            assert_eq!(unit_name(unit), name, "{unit}");
        }
    }

    #[test]
    fn made_up_names_run_out_and_known_ones_stay() {
        let (names, unit) = (&mut ServiceNames::default(), [("unit", "shop.service")]);
        let all = Vec::from_iter((0..1100).map(|n| choose(names, &format!("s{n}"), &unit)));
        assert_eq!(all.iter().filter(|name| *name == "shop").count(), 100);
        assert_eq!(choose(names, "s7", &unit), "s7");
    }
}
