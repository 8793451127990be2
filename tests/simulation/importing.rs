//! Imports as the command does, at a given time.

use anyhow::{Result, ensure};
use boardd::archive::Archive;
use boardd::fill::{Report, Unobserved};
use boardd::import::{Importer, Input, Place, import_files};
use boardd::market::Time;

pub fn import(into: &Archive, place: Place, now: i64) -> Result<Report> {
    let observer = Unobserved(Time(now));
    let mut importer = Importer::new(into, &observer);
    import_files(&mut importer, vec![Input { name: "input".into(), place }])?;
    ensure!(importer.failures.is_empty(), "{}", importer.failures[0].cause);
    Ok(importer.report)
}

pub fn import_text(into: &Archive, capture: &str, now: i64) -> Result<Report> {
    let text = std::io::Cursor::new(capture.to_owned());
    import(into, Place::Pipe(Box::new(|| Ok(Box::new(text)))), now)
}
