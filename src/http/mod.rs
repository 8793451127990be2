//! The one HTTP client, the trusted certificates, and secrets.

mod secret;

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustls::pki_types::CertificateDer;
use ureq::http::{HeaderMap, Method, Request};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::{ConnectionDetails, Connector, DefaultConnector, Transport};

pub use secret::Secret;

use crate::bitflyer::MAX_FRAME_BYTES;
use crate::market::{Time, Uptime};

const USER_AGENT: &str = concat!("boardd/", env!("CARGO_PKG_VERSION"));
const BUFFER_BYTES: usize = 32 << 10;
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(1);

/// The system's certificates, or those in `SSL_CERT_FILE`.
static ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

// ring lacks post-quantum key exchange, but is small and cross-builds with a plain C compiler.
#[allow(deprecated)]
fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

/// TLS settings for a WebSocket.
pub fn tls_config() -> Arc<rustls::ClientConfig> {
    static CONFIG: LazyLock<Arc<rustls::ClientConfig>> = LazyLock::new(|| {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(ROOTS.iter().cloned());
        let builder = rustls::ClientConfig::builder_with_provider(crypto());
        let builder =
            builder.with_safe_default_protocol_versions().expect("ring has TLS 1.2 and 1.3");
        builder.with_root_certificates(roots).with_no_client_auth().into()
    });
    CONFIG.clone()
}

#[derive(Clone)]
pub struct Client {
    agent: ureq::Agent,
    connections: ConnectionCount,
}

#[derive(Clone, Debug, Default)]
struct ConnectionCount(Arc<AtomicU64>);

impl<In: Transport> Connector<In> for ConnectionCount {
    type Out = In;

    fn connect(&self, _: &ConnectionDetails, made: Option<In>) -> Result<Option<In>, ureq::Error> {
        self.0.fetch_add(1, Ordering::Relaxed);
        Ok(made)
    }
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

/// What a reply of the exchange's says about the time.
#[derive(Clone, Debug)]
pub struct ServerTime {
    pub date: Option<Time>,
    /// From the request to the reply.
    pub during: Range<Uptime>,
    /// It is a success, and no cache says that it has kept it.
    pub is_fresh: bool,
    /// REST works, so asking again is unlikely to tell more than a few requests do.
    pub is_from_rest: bool,
}

impl ServerTime {
    pub fn of_handshake(headers: &HeaderMap, asked: Uptime) -> Self {
        let is_fresh = headers.get("age").is_none_or(|age| age == "0");
        Self { date: date(headers), during: asked..Uptime::now(), is_fresh, is_from_rest: false }
    }

    pub fn of_reply(reply: &Reply, asked: Uptime) -> Self {
        let time = Self::of_handshake(&reply.headers, asked);
        Self {
            is_fresh: time.is_fresh && reply.is_success(),
            is_from_rest: reply.is_success(),
            ..time
        }
    }
}

impl Client {
    /// `urls` are those that it will be used for: without `https` no certificates are loaded.
    pub fn new<'a>(urls: impl IntoIterator<Item = &'a str>, timeout: Duration) -> Self {
        let roots =
            if urls.into_iter().any(|url| url.starts_with("https")) { &ROOTS[..] } else { &[] };
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root)).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::new_with_certs(&roots))
            .unversioned_rustls_crypto_provider(crypto());
        let config = ureq::Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            // A redirect could carry a secret to another host.
            .max_redirects(0)
            .tls_config(tls.build())
            .user_agent(USER_AGENT)
            .input_buffer_size(BUFFER_BYTES)
            .output_buffer_size(BUFFER_BYTES)
            .timeout_connect(Some(timeout))
            .timeout_send_request(Some(timeout))
            .timeout_send_body(Some(timeout))
            .timeout_recv_response(Some(timeout))
            .timeout_recv_body(Some(timeout));
        let connections = ConnectionCount::default();
        let connector = DefaultConnector::new().chain(connections.clone());
        let agent = ureq::Agent::with_parts(config.build(), connector, DefaultResolver::default());
        Self { agent, connections }
    }

    /// How many it has opened. A server that restarts between two requests shows only in this.
    pub fn connections(&self) -> u64 {
        self.connections.0.load(Ordering::Relaxed)
    }

    /// A POST if there is a body, and else a GET. Any status is a reply.
    pub fn send(&self, url: &str, headers: &[(&str, &str)], body: Option<&[u8]>) -> Result<Reply> {
        let request = Request::builder().uri(url);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let response = match body {
            Some(body) => self.agent.run(request.method(Method::POST).body(body)?),
            None => self.agent.run(request.body(())?),
        };
        let (head, mut body) = response.map_err(plain)?.into_parts();
        let body = body.with_config().limit(MAX_FRAME_BYTES as u64).read_to_vec().map_err(plain)?;
        Ok(Reply { status: head.status.as_u16(), headers: head.headers, body })
    }
}

fn plain(error: ureq::Error) -> anyhow::Error {
    match error {
        ureq::Error::Io(error) => error.into(),
        ureq::Error::Timeout(_) => anyhow!("no answer in time"),
        ureq::Error::BodyExceedsLimit(_) => anyhow!("the reply is over the limit of 16 MiB"),
        error => error.into(),
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        self.header(name)?.trim().parse().ok()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let until = || Some(parse_date(self.header("retry-after")?)?.since(date(&self.headers)?));
        let wait = self.number("retry-after").map(Duration::from_secs).or_else(until)?;
        Some(wait.min(LONGEST_RETRY_AFTER))
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The status and the start of the body, on one line.
    pub fn brief(&self, secret: Option<&Secret>) -> String {
        let text = String::from_utf8_lossy(&self.body);
        if text.trim_start().starts_with('<') {
            return format!("HTTP {} with an HTML page", self.status);
        }
        format!("HTTP {} {}", self.status, quote(&text, secret)).trim_end().into()
    }
}

/// A server's words, made fit for a log: short, on one line, and without the secret.
pub fn quote(text: &str, secret: Option<&Secret>) -> String {
    // Far more than is kept, so that no echo is cut before it is seen.
    let text = text.trim();
    let text = &text[..text.floor_char_boundary(64 << 10)];
    let text = secret.map_or(text.into(), |secret| secret.hide_in(text));
    text.trim()
        .chars()
        .take(300)
        .map(|letter| if letter.is_control() { ' ' } else { letter })
        .collect()
}

/// The server's clock, to the second.
pub fn date(headers: &HeaderMap) -> Option<Time> {
    parse_date(headers.get("date")?.to_str().ok()?)
}

fn parse_date(text: &str) -> Option<Time> {
    jiff::fmt::rfc2822::parse(text).ok()?.timestamp().try_into().ok()
}

/// Text as one value of a URL.
pub fn encode(text: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet =
        &percent_encoding::NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');
    percent_encoding::utf8_percent_encode(text, RESERVED).to_string()
}

/// Text as it stands between the quotes of a JSON string.
pub fn escape_json(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].into()
}
