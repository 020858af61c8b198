//! Posts a request over plain HTTP, and judges the answer.

use std::time::Duration;

use anyhow::anyhow;
use jiff::Timestamp;
use jiff::fmt::rfc2822::DateTimeParser;
use reqwest::header::{CONTENT_ENCODING, CONTENT_TYPE, RETRY_AFTER};

use super::body::{LONGEST_ANSWER, excerpt, gunzip};
use super::endpoint::Endpoint;
use super::format::Format;
use crate::agent::spool::Failure;

/// Returns the body of a successful answer.
pub async fn post(endpoint: &Endpoint, format: &Format, body: &[u8]) -> Result<Vec<u8>, Failure> {
    let request = endpoint.post()?;
    let request = match format {
        Format::Pyroscope => request.header(CONTENT_TYPE, "application/proto").body(body.to_vec()),
        Format::Otlp(_) => {
            let request = request.header(CONTENT_TYPE, "application/x-protobuf");
            match endpoint.server.is_uncompressed {
                true => request.body(gunzip(body).map_err(Failure::Refused)?),
                false => request.header(CONTENT_ENCODING, "gzip").body(body.to_vec()),
            }
        }
    };
    let mut response = request.send().await.map_err(|error| anyhow!(error.without_url()))?;
    let status = response.status();
    let after = response.headers().get(RETRY_AFTER);
    let after = after.and_then(|it| retry_after(it.to_str().ok()?, Timestamp::now()));
    let mut answer = Vec::new();
    // The status has settled the matter, even if the rest never comes.
    while answer.len() < LONGEST_ANSWER
        && let Ok(Some(chunk)) = response.chunk().await
    {
        answer.extend(chunk);
    }
    if status.is_success() {
        return Ok(answer);
    }
    let hint = if status == 404 { format.hint_for_unknown_route() } else { "" };
    let error = anyhow!("it answered {status}: {:?}{hint}", excerpt(&answer));
    let after = after.unwrap_or_default();
    // Any other status, such as that of an expired token or a wrong path, says nothing of the batch.
    Err(match status.as_u16() {
        400 | 413 | 422 => Failure::Refused(error),
        500 => Failure::Postponed { error, after },
        _ => Failure::Retry { error, after },
    })
}

/// The header holds seconds or a date.
fn retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    value.parse().map(Duration::from_secs).ok().or_else(|| {
        DateTimeParser::new().parse_timestamp(value).ok()?.duration_since(now).try_into().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2026-10-21T07:28:00Z".parse().unwrap();
        let seconds = |value| retry_after(value, now).map(|it| it.as_secs());
        assert_eq!(seconds("7"), Some(7));
        assert_eq!(seconds("Wed, 21 Oct 2026 07:29:30 GMT"), Some(90));
        assert_eq!([seconds("Wed, 21 Oct 2026 07:00:00 GMT"), seconds("soon")], [None; 2]);
    }
}
