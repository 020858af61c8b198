//! Makes a unary gRPC call with a message that is already encoded, and judges the answer.

use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use http_body_util::{BodyExt, Limited};
use percent_encoding::percent_decode;
use prost::Message;
use reqwest::header::{CONTENT_TYPE, HeaderMap, TE};

use super::body::{LONGEST_ANSWER, excerpt, gunzip};
use super::endpoint::Endpoint;
use super::format::Format;
use crate::agent::spool::Failure;

/// A message follows a flag for compression and its length.
const PREFIX: usize = 5;

const OK: u32 = 0;
const UNKNOWN: u32 = 2;
const INVALID_ARGUMENT: u32 = 3;
const RESOURCE_EXHAUSTED: u32 = 8;
const UNIMPLEMENTED: u32 = 12;
const INTERNAL: u32 = 13;

/// Takes a gzipped message, and returns that of a successful answer.
pub async fn call(endpoint: &Endpoint, format: &Format, body: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut request =
        endpoint.post()?.header(CONTENT_TYPE, "application/grpc").header(TE, "trailers");
    let is_compressed = !endpoint.server.is_uncompressed;
    let message = if is_compressed {
        request = request.header("grpc-encoding", "gzip");
        body.to_vec()
    } else {
        gunzip(body).map_err(Failure::Refused)?
    };
    let length = (message.len() as u32).to_be_bytes();
    let request = request.body([&[is_compressed.into()], &length[..], &message].concat());
    let response = request.send().await.map_err(reqwest::Error::without_url);
    let response = response.context("no answer over gRPC")?;
    let (head, body) = http::Response::from(response).into_parts();
    let body =
        Limited::new(body, LONGEST_ANSWER).collect().await.map_err(|error| anyhow!(error))?;
    // An answer with no message has its status among the headers.
    let trailers = body.trailers().unwrap_or(&head.headers);
    let code = trailers.get("grpc-status").and_then(|it| it.to_str().ok()?.parse().ok());
    let code = code.with_context(|| format!("it answered {} and no gRPC status", head.status))?;
    if code == OK {
        return Ok(match body.to_bytes().split_at_checked(PREFIX) {
            Some(([0, ..], message)) => message.to_vec(),
            Some((_, message)) => gunzip(message).unwrap_or_default(),
            None => Vec::new(),
        });
    }
    let text = trailers.get("grpc-message").map_or(&[][..], |it| it.as_bytes());
    let text = excerpt(&Vec::from_iter(percent_decode(text)));
    let hint = if code == UNIMPLEMENTED { format.hint_for_unknown_route() } else { "" };
    let error = anyhow!("it answered with gRPC status {code}: {text:?}{hint}");
    let after = retry_delay(trailers).unwrap_or_default();
    Err(match code {
        INVALID_ARGUMENT => Failure::Refused(error),
        UNKNOWN | RESOURCE_EXHAUSTED | INTERNAL => Failure::Postponed { error, after },
        _ => Failure::Retry { error, after },
    })
}

/// `google.rpc.Status`
#[derive(Message)]
struct Status {
    #[prost(message, repeated, tag = "3")]
    details: Vec<Any>,
}

#[derive(Message)]
struct Any {
    #[prost(string, tag = "1")]
    type_url: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    delay: Option<Delay>,
}

#[derive(Message)]
struct Delay {
    #[prost(int64, tag = "1")]
    seconds: i64,
    #[prost(int32, tag = "2")]
    nanos: i32,
}

fn retry_delay(trailers: &HeaderMap) -> Option<Duration> {
    let text = trailers.get("grpc-status-details-bin")?.to_str().ok()?;
    let status = Status::decode(&*STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()?).ok()?;
    let info = status.details.iter().find(|it| it.type_url.ends_with("/google.rpc.RetryInfo"))?;
    let Delay { seconds, nanos } = RetryInfo::decode(&*info.value).ok()?.delay?;
    Duration::try_from_secs_f64(seconds as f64 + f64::from(nanos) / 1e9).ok()
}
