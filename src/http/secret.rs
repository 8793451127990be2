//! Passwords and tokens: where they are read from, and how they are kept out of a server's words.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::percent_decode_str;

/// The unit has systemd copy this directory's files as the service starts.
const COPIED_DIRECTORY: &str = "/etc/boardd/secrets";
/// A server may cut its echo short. Fewer characters than this could be there by chance.
const TELLING_LENGTH: usize = 12;
/// How often an echo may have been escaped on its way.
const MOST_ESCAPES: usize = 4;

/// It has no `Debug` or `Display`, so it cannot be logged by accident.
#[derive(Clone)]
pub struct Secret {
    text: String,
    is_copy: bool,
}

impl Secret {
    pub const RESTART: &str = "the service reads its secrets as it starts, so after a change run `sudo systemctl restart boardd`";

    /// Under systemd the file is root's alone, and the service reads its copy.
    pub fn read(path: &Path) -> Result<Self> {
        let copies = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        let copy = copies.zip(Self::credential_name(path)).map(|(copies, name)| copies.join(name));
        let cannot_read = || format!("cannot read the secret in {}", path.display());
        let (text, is_copy) = match (std::fs::read_to_string(path), copy) {
            (Err(error), Some(copy)) if error.kind() != ErrorKind::InvalidData => {
                let text = std::fs::read_to_string(copy);
                (text.with_context(|| format!("{} ({})", cannot_read(), Self::RESTART))?, true)
            }
            (text, _) => (text.with_context(cannot_read)?, false),
        };
        let secret = Self { text: text.trim_start_matches('\u{feff}').trim().into(), is_copy };
        ensure!(
            !secret.text.is_empty() && !secret.text.contains(char::is_control),
            "{} must hold the secret alone, on one line{}",
            path.display(),
            secret.advice()
        );
        Ok(secret)
    }

    /// What systemd calls its copy of a file, if it makes one.
    pub fn credential_name(path: &Path) -> Option<String> {
        let parts = path.strip_prefix(COPIED_DIRECTORY).ok()?.iter();
        Some(parts.fold("secrets".into(), |name, part| format!("{name}_{}", part.display())))
    }

    pub fn expose(&self) -> &str {
        &self.text
    }

    /// Ends an error that a corrected secret might cure.
    pub fn advice(&self) -> String {
        if self.is_copy { format!("; {}", Self::RESTART) } else { String::new() }
    }

    /// Takes the secret out of a text, or the whole text if it is there in another spelling.
    pub fn hide_in(&self, text: &str) -> String {
        let text = text.replace(&self.text, "[secret]");
        match self.shows_in(&text.replace("[secret]", "\n")) {
            true => "(its words are left out, because they repeat the secret)".into(),
            false => text,
        }
    }

    /// Whether a text gives the secret away: whole or in part, escaped, in base64 or in hex.
    pub fn shows_in(&self, text: &str) -> bool {
        let own = self.text.as_bytes();
        let hex = own.iter().map(|byte| format!("{byte:02x}")).collect();
        // Inside a longer text, as after a user's name, it can begin at any of three offsets.
        let in_base64 = (0..3).map(|skipped| {
            let rest = own.get(skipped..).unwrap_or_default();
            let mut text = STANDARD_NO_PAD.encode(rest);
            text.truncate(rest.len() * 4 / 3);
            text
        });
        let mut spellings = Vec::from_iter(in_base64.filter(|text| text.len() >= 4));
        spellings.extend([hex, self.text.clone()]);
        let mut text = text.to_owned();
        for _ in 0..=MOST_ESCAPES {
            let letters = telling_letters(&text);
            let shows = |spelling: &String| match &telling_letters(spelling)[..] {
                [] | [_] | [_, _] | [_, _, _] => text.contains(spelling),
                own => own
                    .windows(own.len().min(TELLING_LENGTH))
                    .any(|part| memchr::memmem::find(&letters, part).is_some()),
            };
            if spellings.iter().any(shows) {
                return true;
            }
            match unescape(&text) {
                plainer if plainer == text => break,
                plainer => text = plainer,
            }
        }
        false
    }
}

/// Without case and punctuation, which each kind of escaping and each base64 treat differently.
fn telling_letters(text: &str) -> Vec<u8> {
    let letters = text.bytes().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    letters.map(|byte| byte.to_ascii_lowercase()).collect()
}

/// Undoes one round of the escapes of URLs, JSON and HTML.
fn unescape(text: &str) -> String {
    let text = percent_decode_str(text).decode_utf8_lossy();
    let (mut plain, mut rest) = (Vec::<u16>::with_capacity(text.len()), &*text);
    while let Some(at) = rest.find(['\\', '&']) {
        plain.extend(rest[..at].encode_utf16());
        let (code, after) =
            leading_escape(&rest[at..]).unwrap_or((rest.as_bytes()[at].into(), &rest[at + 1..]));
        match char::from_u32(code) {
            Some(letter) => plain.extend(letter.encode_utf16(&mut [0; 2]).iter()),
            // Half of a pair, as JSON writes a large code.
            None => plain.push(code as u16),
        }
        rest = after;
    }
    plain.extend(rest.encode_utf16());
    String::from_utf16_lossy(&plain)
}

/// The code that a text's first escape stands for, and what follows it.
fn leading_escape(text: &str) -> Option<(u32, &str)> {
    let named = [("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&quot;", '"'), ("&apos;", '\'')];
    for (name, letter) in named.into_iter().chain([("\\\\", '\\'), ("\\\"", '"'), ("\\/", '/')]) {
        if let Some(rest) = text.strip_prefix(name) {
            return Some((letter.into(), rest));
        }
    }
    if let Some(entity) = text.strip_prefix("&#") {
        let end = entity.bytes().take(9).position(|byte| byte == b';')?;
        let code = match entity[..end].strip_prefix(['x', 'X']) {
            Some(hex) => u32::from_str_radix(hex, 16),
            None => entity[..end].parse(),
        };
        return Some((code.ok()?, &entity[end + 1..]));
    }
    let (digits, rest) = match text.strip_prefix("\\u") {
        Some(rest) => rest.split_at_checked(4)?,
        None => text.strip_prefix("\\x")?.split_at_checked(2)?,
    };
    Some((u32::from_str_radix(digits, 16).ok()?, rest))
}

#[cfg(test)]
mod tests {
    use base64::engine::general_purpose::{STANDARD, URL_SAFE};

    use super::*;
    use crate::http::{encode, escape_json};

    #[test]
    fn no_spelling_of_an_echo_is_left() {
        for text in ["hunter2", "a/b+c \"d\" <é&😀>", "Zm9v-_0123456789abcdefghij==", "p%41ss?>>"]
        {
            let secret = Secret { text: text.into(), is_copy: false };
            let each = |spell: fn(u32) -> String| text.chars().map(|c| spell(c.into())).collect();
            let units = text.encode_utf16().map(|unit| format!("\\u{unit:04X}"));
            let mut echoes: Vec<String> = vec![
                escape_json(&escape_json(text)).replace('/', "\\/"),
                encode(&encode(text)).to_lowercase(),
                encode(text).replace("%20", "+"),
                text.replace('&', "&amp;").replace('<', "&lt;").replace('"', "&quot;"),
                each(|code| format!("&#{code};")),
                each(|code| format!("&#x{code:x};")),
                escape_json(&units.collect::<String>()),
                text.bytes().map(|byte| format!("{byte:02X}")).collect(),
                text.chars().take(20).collect(),
            ];
            for user in ["a:", "ab:", "abc:"] {
                let pair = format!("{user}{text}");
                echoes.extend([encode(&STANDARD.encode(&pair)), URL_SAFE.encode(&pair)]);
            }
            for echo in echoes {
                let said = secret.hide_in(&format!("bad header: {echo}."));
                assert!(!said.contains(&echo), "{said}");
            }
            assert_eq!(secret.hide_in("100% \\u &#; no"), "100% \\u &#; no");
            assert_eq!(secret.hide_in(&format!("bad: {text}")), "bad: [secret]");
        }
    }

    #[test]
    fn only_the_copied_directory_has_credentials() {
        let name = |path: &str| Secret::credential_name(path.as_ref());
        assert_eq!(name("/etc/boardd/secrets/token").unwrap(), "secrets_token");
        assert_eq!(name("/etc/boardd/secrets/a/token").unwrap(), "secrets_a_token");
        assert_eq!(name("/etc/tushare/token"), None);
    }
}
