//! OpenTelemetry's `ExportProfilesServiceRequest`: a resource with one profile for each series.

mod dictionary;
mod proto;

use std::collections::BTreeMap;

use anyhow::Result;
use prost::Message;

use super::series::{Request, Series};
use super::{Protocol, gzip, profile_id};
use crate::agent::Interval;
use crate::profile::{Sample, State, Thread};
use dictionary::Dictionary;

pub const OTLP: Protocol = Protocol {
    name: "otlp",
    route: "/v1development/profiles",
    headers: &[("content-type", "application/x-protobuf"), ("content-encoding", "gzip")],
    encode,
    rejection,
};

/// The answer does not say which profiles were rejected, so all of the request counts as lost.
fn rejection(body: &[u8]) -> Option<String> {
    let partial = proto::Response::decode(body).ok()?.partial_success?;
    (partial.rejected_profiles > 0).then_some(partial.error_message)
}

fn encode(interval: &Interval, all: &[Series]) -> Result<Request> {
    let mut dictionary = Dictionary::new();
    let resources = all.iter().map(|series| {
        let version = env!("CARGO_PKG_VERSION").into();
        let scope = Some(proto::Scope { name: "perfkit".into(), version });
        let profiles = vec![profile(interval, series, &mut dictionary)];
        let scope_profiles = vec![proto::ScopeProfiles { scope, profiles }];
        proto::ResourceProfiles { resource: Some(resource(series)), scope_profiles }
    });
    let resource_profiles = resources.collect();
    let request = proto::Request { resource_profiles, dictionary: Some(dictionary.finish()) };
    let bytes = request.encode_to_vec();
    Ok(Request { body: gzip(&bytes)?, size: bytes.len() })
}

fn resource(series: &Series) -> proto::Resource {
    let labels = series.labels.iter().map(|(key, value)| match &**key {
        "container_id" => ("container.id", &**value),
        "pod_uid" => ("k8s.pod.uid", &**value),
        key => (key, &**value),
    });
    let own = [
        ("service.name", series.service()),
        ("host.name", &series.host),
        ("perfkit.task", &series.task),
        ("perfkit.event", &series.event),
        ("perfkit.state", series.state.name()),
    ];
    let pairs = BTreeMap::from_iter(labels.chain(own).filter(|(_, value)| !value.is_empty()));
    let pair =
        |(key, value): (&str, &str)| proto::KeyValue { key: key.into(), value: Some(value.into()) };
    proto::Resource { attributes: pairs.into_iter().map(pair).collect() }
}

fn profile(interval: &Interval, series: &Series, dictionary: &mut Dictionary) -> proto::Profile {
    let from = &series.profile;
    let stacks = dictionary.stacks(from);
    let threads = from.threads.iter().map(|(_, thread)| attributes(series, thread, dictionary));
    let threads = Vec::from_iter(threads);
    // A clock's samples all have one period. Those of other events need not, and must keep theirs.
    let value = |sample: &Sample| if series.is_clock() { sample.count } else { sample.weight() };
    let samples = from.samples.iter().map(|sample| proto::Sample {
        stack: stacks[usize::from(sample.stack)],
        attributes: threads[usize::from(sample.thread)].clone(),
        values: vec![value(sample) as i64],
    });
    let values: u64 = from.samples.iter().map(value).sum();
    let period: u64 = from.samples.iter().map(|sample| sample.period).sum();
    let (name, unit) = match series.state {
        _ if !series.is_clock() => (&*series.event, "count"),
        State::Running => ("cpu", "nanoseconds"),
        _ => ("off_cpu", "nanoseconds"),
    };
    let mut value_type = |name, unit| {
        Some(proto::ValueType { name: dictionary.text(name), unit: dictionary.text(unit) })
    };
    let profile = proto::Profile {
        sample_type: value_type(if series.is_clock() { "samples" } else { name }, "count"),
        samples: samples.collect(),
        time_unix_nano: interval.start,
        duration_nano: interval.duration,
        period_type: value_type(name, unit),
        period: (period / values.max(1)) as i64,
        profile_id: Vec::new(),
    };
    let profile_id = profile_id(series, &profile.encode_to_vec()).into();
    proto::Profile { profile_id, ..profile }
}

fn attributes(series: &Series, thread: &Thread, dictionary: &mut Dictionary) -> Vec<i32> {
    let texts = [
        ("process.executable.name", thread.process),
        ("thread.name", thread.name),
        ("process.linux.cgroup", thread.cgroup),
    ];
    let texts = texts.into_iter().filter(|(_, text)| !text.is_empty());
    let texts = texts.map(|(key, text)| (key, (&*series.profile.texts[text]).into()));
    let numbers =
        [("process.pid", thread.pid.map(|it| it.0)), ("thread.id", thread.tid.map(|it| it.0))];
    let numbers = numbers.into_iter().filter_map(|(key, number)| Some((key, number?.into())));
    texts.chain(numbers).map(|(key, value)| dictionary.attribute(key, value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::example;

    #[test]
    fn a_value_times_the_period_is_the_weight_of_its_samples() {
        let mut batch = example(&[("a;f", 3), ("a;g", 1)]);
        for (event, periods) in [("cpu-clock", [3000, 1000]), ("cycles", [100, 900])] {
            (batch.samples[0].period, batch.samples[1].period) = periods.into();
            let (host, task, labels, state) = Default::default();
            let (event, own) = (event.into(), batch.clone());
            let series = Series { host, task, labels, event, state, profile: own };
            let interval = Interval { start: 1, duration: 1, profile: batch.clone() };
            let sent = profile(&interval, &series, &mut Dictionary::new());
            assert!(sent.samples.iter().map(|it| (it.values[0] * sent.period) as u64).eq(periods));
        }
    }
}
