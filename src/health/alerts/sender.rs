//! Calls a URL that is a secret. Neither it nor the server's words ever reach an error.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use ureq::http::Uri;

use crate::http::{Client, Secret};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Discord takes 2,000 characters, and ntfy 4,096 bytes.
const MOST_BYTES: usize = 1900;

pub struct SecretUrl {
    url: Secret,
    client: Client,
    /// How long the server has asked to be left alone, in its last reply.
    pub retry_after: Option<Duration>,
}

impl SecretUrl {
    pub fn read(path: &Path) -> Result<Self> {
        let url = Secret::read(path)?;
        let is_url = url.expose().parse::<Uri>().is_ok_and(|uri| {
            matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some()
        });
        ensure!(
            is_url,
            "{} must hold a URL alone, beginning with https://{}",
            path.display(),
            url.advice()
        );
        Ok(Self { client: Client::new([url.expose()], TIMEOUT), url, retry_after: None })
    }

    pub fn ping(&mut self) -> Result<()> {
        self.send(&[], None)
    }

    pub fn post(&mut self, message: &str) -> Result<()> {
        let (content_type, body) = body_for(&self.url.expose().parse()?, message);
        self.send(&[("content-type", content_type)], Some(body.as_bytes()))
    }

    fn send(&mut self, headers: &[(&str, &str)], body: Option<&[u8]>) -> Result<()> {
        self.retry_after = None;
        let reply = self.client.send(self.url.expose(), headers, body);
        let reply = reply.map_err(|error| anyhow!(self.url.hide_in(&format!("{error:#}"))))?;
        self.retry_after = reply.retry_after();
        ensure!(reply.is_success(), "it answers HTTP {}{}", reply.status, self.url.advice());
        Ok(())
    }
}

/// Each service is told by its URL. The message stays text: it can mention nobody.
fn body_for(url: &Uri, message: &str) -> (&'static str, String) {
    let message = &message[..message.floor_char_boundary(MOST_BYTES)];
    let parts: Vec<&str> = url.path().split('/').filter(|part| !part.is_empty()).collect();
    let json = match parts[..] {
        ["services" | "hooks", _, ..] | [_, .., "slack"] => {
            json!({"text": message.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")})
        }
        ["api", "webhooks", ..] | ["api", _, "webhooks", ..] => {
            json!({"content": message, "allowed_mentions": {"parse": []}})
        }
        _ => return ("text/plain; charset=utf-8", message.into()),
    };
    ("application/json", json.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_service_gets_its_own_form() {
        let discord = r#"{"allowed_mentions":{"parse":[]},"content":"<!here> & \"@everyone\""}"#;
        let slack = r#"{"text":"&lt;!here&gt; &amp; \"@everyone\""}"#;
        let plain = r#"<!here> & "@everyone""#;
        for (url, expected) in [
            ("https://discord.com/api/webhooks/1/token", discord),
            ("https://discord.com/api/v10/webhooks/1/token?thread_id=2", discord),
            ("https://discord.com/api/webhooks/1/token/slack", slack),
            ("https://hooks.slack.com/services/T1/B1/token", slack),
            ("https://ntfy.sh/slack", plain),
            ("https://ntfy.sh/services?auth=token", plain),
        ] {
            assert_eq!(body_for(&url.parse().unwrap(), plain).1, expected, "{url}");
        }
        assert!(body_for(&"https://ntfy.sh/a".parse().unwrap(), &"板".repeat(5000)).1.len() < 2000);
    }
}
