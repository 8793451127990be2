//! Turns the paths that a user names into a list of files and archives.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

use super::content::SQLITE_HEADER;
use super::importer::Failure;
use crate::archive::Directory;

pub struct Input {
    pub name: String,
    pub place: Place,
}

pub enum Place {
    Archive(PathBuf),
    File {
        path: PathBuf,
        bytes: u64,
    },
    /// It can be read only once, and opening it may wait for its writer.
    Pipe(Box<dyn FnOnce() -> std::io::Result<Box<dyn Read>>>),
}

/// A directory gives the files below it, but for hidden ones. This must come before `own` is
/// opened: closing any descriptor of an open database would drop SQLite's locks on it.
pub fn find_inputs(paths: &[PathBuf], own: &Directory) -> (Vec<Input>, Vec<Failure>) {
    let (mut inputs, mut failures) = (Vec::new(), Vec::new());
    for path in paths {
        if path.as_os_str() == "-" {
            inputs.push(Input {
                name: "standard input".into(),
                place: Place::Pipe(Box::new(|| Ok(Box::new(std::io::stdin())))),
            });
            continue;
        }
        let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
        let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden());
        while let Some(entry) = walk.next() {
            let found = entry
                .as_ref()
                .map_or_else(|error| error.path().unwrap_or(path), |entry| entry.path());
            let name = found.display().to_string();
            // An entry that cannot be walked cannot be opened either, but for a loop of links.
            let place = place_of(found, own).and_then(|place| {
                ensure!(entry.is_ok(), "it cannot be listed");
                Ok(place)
            });
            let is_directory = entry.is_ok() && found.is_dir();
            if is_directory && !matches!(place, Ok(None)) {
                walk.skip_current_dir();
            }
            match place {
                Ok(place) => inputs.extend(place.map(|place| Input { name, place })),
                Err(error) => failures.push(Failure::new(&name, &error)),
            }
        }
    }
    (inputs, failures)
}

/// `None` for a directory that holds no archive.
fn place_of(path: &Path, own: &Directory) -> Result<Option<Place>> {
    let metadata = path.metadata().context("it cannot be read")?;
    let file = if metadata.is_dir() {
        let directory = Directory::new(path);
        if !directory.has_archive()? {
            return Ok(None);
        }
        directory.archive()
    } else {
        path.into()
    };
    ensure!(!own.has_its_archive_at(&file), "it is this archive itself");
    Ok(Some(if metadata.is_dir() || (metadata.is_file() && is_sqlite(path)?) {
        Place::Archive(file)
    } else if metadata.is_file() {
        Place::File { path: file, bytes: metadata.len() }
    } else {
        Place::Pipe(Box::new(move || Ok(Box::new(File::open(file)?))))
    }))
}

fn is_sqlite(path: &Path) -> Result<bool> {
    let (file, mut start) = (File::open(path).context("it cannot be read")?, Vec::new());
    file.take(SQLITE_HEADER.len() as u64).read_to_end(&mut start)?;
    Ok(start == SQLITE_HEADER)
}
