use prost::Message;

use super::body::gunzip;
use super::*;
use crate::profile::example;

#[derive(Message)]
struct Pprof {
    #[prost(int64, tag = "9")]
    time_nanos: i64,
}

fn interval(rows: impl Iterator<Item = String>) -> Interval {
    let rows = Vec::from_iter(rows);
    let rows = Vec::from_iter(rows.iter().map(|row| (&**row, 2)));
    Interval { start: 1, duration: 1, profile: example(&rows) }
}

#[test]
fn large_intervals_are_split_and_a_giant_stack_is_counted() {
    let many = (0..16_500).map(|n| format!("app;f{n}"));
    let long = (0..300).map(|n| format!("app;{n}{}", "x".repeat(8000)));
    let interval = interval(many.chain(long).chain([format!("app;{}", "y".repeat(3 << 20))]));
    for format in [Format::Otlp(Otlp::default()), Format::Pyroscope] {
        let (mut sent, mut lost, mut starts) = (0, 0, Vec::new());
        for (body, samples) in format.requests(&interval).unwrap() {
            let Some(mut body) = body else {
                lost += samples;
                continue;
            };
            if format.name() == "pyroscope" {
                let request = pyroscope::PushRequest::decode(&*body).unwrap();
                body = request.series[0].samples[0].raw_profile.clone();
                starts
                    .push(Pprof::decode(&*gunzip(&body).unwrap()).unwrap().time_nanos / 1_000_000);
            }
            assert!(gunzip(&body).unwrap().len() < 2_000_000 && samples / 2 <= 16_000);
            sent += samples;
        }
        assert!(starts.is_sorted_by(|a, b| a < b), "{starts:?}");
        assert_eq!((sent, lost), (2 * 16_800, 2), "{}", format.name());
    }
}
