//! The rules of docs/architecture.md for what may import what.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::*;

/// From the top down. A module imports only from later rows.
const LAYERS: [&[&str]; 11] = [
    &["cli"],
    &["daemon", "web"],
    &["health"],
    &["feed", "backfill", "import"],
    &["fill", "influx"],
    &["replay"],
    &["archive", "http"],
    &["splice"],
    &["config"],
    &["bitflyer"],
    &["backoff", "market"],
];

/// The files of a module, which is a folder or a file without its extension.
fn files_of(module: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(module) else { return vec![module.with_extension("rs")] };
    let paths = entries.map(|entry| entry.unwrap().path());
    paths
        .filter(|path| path.is_dir() || path.extension().unwrap() == "rs")
        .flat_map(|path| files_of(&path))
        .collect()
}

/// The words that follow `prefix` in a file.
fn names_after(prefix: &str, file: &Path) -> BTreeSet<String> {
    let text = std::fs::read_to_string(file).unwrap();
    let word = |rest: &str| rest.chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect();
    text.split(prefix).skip(1).map(word).collect()
}

#[test]
fn imports_point_to_lower_layers() {
    let layer = |name: &str| LAYERS.iter().position(|row| row.contains(&name)).expect(name);
    for module in names_after("mod ", &project_file("src/lib.rs")) {
        for file in files_of(&project_file("src").join(&module)) {
            for used in names_after("crate::", &file) {
                assert!(used == module || layer(&used) > layer(&module), "{file:?} uses {used}");
            }
        }
    }
}

#[test]
fn the_files_of_a_folder_make_no_circle() {
    let files = files_of(&project_file("src"));
    let siblings = |file: &PathBuf| {
        let named = names_after("super::", file).into_iter();
        let paths = named.map(|name| file.with_file_name(name + ".rs"));
        Vec::from_iter(paths.filter(|path| files.contains(path) && !file.ends_with("mod.rs")))
    };
    let mut left = BTreeMap::from_iter(files.iter().map(|file| (file.clone(), siblings(file))));
    assert!(left.values().flatten().count() > 100);
    while let Some(leaf) =
        left.keys().find(|file| left[*file].iter().all(|used| !left.contains_key(used))).cloned()
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "there is a circle among {:#?}", left.keys());
}
