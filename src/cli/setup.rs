//! Finds and reads the settings, and what every command derives from them.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use crate::archive::{Directory, Duty, Lock};
use crate::config::{self, Config};
use crate::http::Secret;

const SYSTEM_CONFIG: &str = "/etc/boardd/boardd.toml";

pub struct Setup {
    pub config: Config,
    /// `None` if the defaults are in force.
    pub config_path: Option<PathBuf>,
    pub directory: Directory,
}

impl Setup {
    pub fn load(named: Option<&Path>, data_dir: Option<&Path>) -> Result<Self> {
        let system = Path::new(SYSTEM_CONFIG);
        // A file that exists but cannot be read must not quietly give the defaults.
        let path = named.or((!matches!(system.try_exists(), Ok(false))).then_some(system));
        let read = |path: &Path| read(path).with_context(|| path.display().to_string());
        let config = path.map(read).transpose()?.unwrap_or_default();
        let own = || Some(dirs::data_dir()?.join("boardd"));
        let directory = data_dir.map(Path::to_owned).or(config.data_dir.clone()).or_else(own);
        let directory =
            Directory::new(directory.context("there is no home directory: name a --data-dir")?);
        Ok(Self { config, config_path: path.map(Path::to_owned), directory })
    }

    /// For the commands that add or remove segments, of which one runs at a time.
    pub fn lock_for_editing(&self) -> Result<Lock> {
        let lock = self
            .directory
            .lock(Duty::Importer)?
            .context("another `boardd import`, `prune` or `recover` is running")?;
        self.directory.remove_scratch().map(|()| lock)
    }
}

/// A relative path in the file is relative to the file.
fn read(path: &Path) -> Result<Config> {
    let mut bytes = Vec::new();
    File::open(path)?.take(config::MAX_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= config::MAX_BYTES, "it is over the limit of 1 MiB");
    let mut config =
        Config::parse(str::from_utf8(&bytes).context("it is not UTF-8 text: save it as UTF-8")?)?;
    for named in config.paths() {
        *named = match (named.strip_prefix("~"), dirs::home_dir()) {
            (Ok(rest), Some(home)) => home.join(rest),
            _ => path.with_file_name("").join(&named),
        };
    }
    let mut credentials = HashMap::new();
    for named in config.paths() {
        let other = Secret::credential_name(named)
            .and_then(|name| credentials.insert(name, named.clone()))
            .filter(|other| other != named);
        if let Some(other) = other {
            let (other, named) = (other.display(), named.display());
            bail!("systemd gives its copies of {other} and {named} one name: rename one of them");
        }
    }
    Ok(config)
}
