use prost::Message;

use super::*;
use crate::profile::example;

fn interval(rows: impl Iterator<Item = String>) -> Interval {
    let rows = Vec::from_iter(rows);
    let rows = Vec::from_iter(rows.iter().map(|row| (&**row, 2)));
    Interval { start: 1, duration: 1, profile: example(&rows) }
}

fn gunzip(bytes: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).read_to_end(&mut plain).unwrap();
    plain
}

#[test]
fn large_intervals_are_split_and_a_giant_stack_is_counted() {
    let many = (0..16_500).map(|n| format!("app;f{n}"));
    let long = (0..300).map(|n| format!("app;{n}{}", "x".repeat(8000)));
    let interval = interval(many.chain(long).chain([format!("app;{}", "y".repeat(3 << 20))]));
    for protocol in [&OTLP, &PYROSCOPE] {
        let (mut sent, mut lost) = (0, 0);
        for (body, samples) in series::requests(&interval, protocol.encode).unwrap() {
            let Some(mut body) = body else {
                lost += samples;
                continue;
            };
            if protocol.name == "pyroscope" {
                let request = pyroscope::PushRequest::decode(&*body).unwrap();
                body = request.series[0].samples[0].raw_profile.clone();
            }
            assert!(gunzip(&body).len() < 2_000_000 && samples / 2 <= 16_000);
            sent += samples;
        }
        assert_eq!((sent, lost), (2 * 16_800, 2), "{}", protocol.name);
    }
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = "2026-10-21T07:28:00Z".parse().unwrap();
    let seconds = |value| retry_after(value, now).map(|it| it.as_secs());
    assert_eq!(seconds("7"), Some(7));
    assert_eq!(seconds("Wed, 21 Oct 2026 07:29:30 GMT"), Some(90));
    assert_eq!([seconds("Wed, 21 Oct 2026 07:00:00 GMT"), seconds("soon")], [None; 2]);
}
