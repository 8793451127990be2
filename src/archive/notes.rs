//! Small named values, as JSON.

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::connection::{Archive, Transaction};

impl Archive {
    /// `None` also if it cannot be understood: a note is never worth failing for.
    pub fn note<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json: Option<String> = self.value("SELECT json FROM notes WHERE name = ?", [name])?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }
}

impl Transaction<'_> {
    pub fn put_note(&self, name: &str, note: &impl Serialize) -> Result<()> {
        let insert = "INSERT OR REPLACE INTO notes (name, json) VALUES (?, ?)";
        self.execute(insert, [name, &serde_json::to_string(note)?]).map(drop)
    }
}
