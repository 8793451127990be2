//! Who may ask: whoever has the password, or without one, this machine's own programs and pages.

use anyhow::{Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::reply::Refusal;
use crate::config;
use crate::http::Secret;

pub struct Guard(Option<Secret>);

impl Guard {
    /// Fails on settings that would open the archive to the network.
    pub fn new(config: &config::Web) -> Result<Self> {
        let address = config.listen.0;
        ensure!(
            address.ip().is_loopback() || config.secret_file.is_some(),
            "{address} is open to the network, so it needs a password: set `secret_file` under [web]"
        );
        Ok(Self(config.secret_file.as_deref().map(Secret::read).transpose()?))
    }

    pub(super) fn admit(&self, headers: &HeaderMap) -> Result<(), Refusal> {
        let header = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let refuse = |status, text: &str| Err(Refusal(status, text.into()));
        // Another site may link here. It may not have a browser do work, even if it cannot read it.
        let is_foreign = matches!(header("sec-fetch-site"), Some("cross-site" | "same-site"));
        if is_foreign && header("sec-fetch-dest") != Some("document") {
            return refuse(StatusCode::FORBIDDEN, "another site's page may not ask here");
        }
        match &self.0 {
            Some(secret)
                if !header("authorization").is_some_and(|given| has_password(given, secret)) =>
            {
                refuse(StatusCode::UNAUTHORIZED, "it needs the password, with any user name")
            }
            // Whoever owns a name can point it at this machine, and so pass for the same origin.
            None if !header("host").is_some_and(is_this_machine) => refuse(
                StatusCode::FORBIDDEN,
                "without `secret_file`, it answers only as localhost or 127.0.0.1",
            ),
            _ => Ok(()),
        }
    }
}

fn has_password(authorization: &str, secret: &Secret) -> bool {
    let basic =
        authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"));
    let pair =
        basic.and_then(|(_, encoded)| STANDARD.decode(encoded.trim()).ok()).unwrap_or_default();
    let password = pair.splitn(2, |&byte| byte == b':').nth(1);
    password.is_some_and(|password| password.ct_eq(secret.expose().as_bytes()).into())
}

fn is_this_machine(host: &str) -> bool {
    let authority = host.to_ascii_lowercase().parse::<Authority>();
    authority.is_ok_and(|authority| config::is_loopback_host(authority.host()))
}
