//! What is sent back, and what each error becomes.

use std::io;

use anyhow::Result;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, Full};
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{self, HeaderName, HeaderValue};
use serde::Serialize;

use crate::archive::{is_damage, is_read_failure};

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, io::Error>>;

const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'";
const ON_EVERY_RESPONSE: [(&str, &str); 5] = [
    ("content-security-policy", CONTENT_POLICY),
    ("cross-origin-resource-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

/// An error that knows its status.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
pub struct Refusal(pub StatusCode, pub String);

pub fn bad_request(cause: impl ToString) -> anyhow::Error {
    Refusal(StatusCode::BAD_REQUEST, cause.to_string()).into()
}

/// A whole answer, before it is a response.
pub struct Content {
    pub media_type: &'static str,
    pub bytes: Vec<u8>,
}

impl Content {
    pub fn json(value: &impl Serialize) -> Result<Self> {
        Ok(Self { media_type: "application/json", bytes: serde_json::to_vec(value)? })
    }
}

pub fn whole(media_type: &'static str, bytes: Bytes) -> Response {
    response(media_type, Full::new(bytes).map_err(|never| match never {}).boxed_unsync())
}

pub fn response(media_type: &'static str, body: UnsyncBoxBody<Bytes, io::Error>) -> Response {
    let mut response = Response::new(body);
    for (name, value) in ON_EVERY_RESPONSE.into_iter().chain([("content-type", media_type)]) {
        response
            .headers_mut()
            .insert(HeaderName::from_static(name), HeaderValue::from_static(value));
    }
    response
}

/// Unless the archive fails, an error of a command's means that it lacks what was asked for.
pub fn failure(error: &anyhow::Error) -> Response {
    let status = match error.downcast_ref() {
        Some(Refusal(status, _)) => *status,
        None if is_damage(error) || is_read_failure(error) || error.is::<io::Error>() => {
            StatusCode::INTERNAL_SERVER_ERROR
        }
        None => StatusCode::NOT_FOUND,
    };
    let body = serde_json::json!({"error": format!("{error:#}")}).to_string();
    let mut response = whole("application/json", body.into());
    *response.status_mut() = status;
    let (name, value) = match status {
        StatusCode::UNAUTHORIZED => {
            (header::WWW_AUTHENTICATE, r#"Basic realm="boardd", charset="UTF-8""#)
        }
        StatusCode::METHOD_NOT_ALLOWED => (header::ALLOW, "GET, HEAD"),
        StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "2"),
        _ => return response,
    };
    response.headers_mut().insert(name, HeaderValue::from_static(value));
    response
}
