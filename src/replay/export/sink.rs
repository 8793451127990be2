//! One output: a file, compressed as its name says, or one that is open already.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use tempfile::TempPath;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileType {
    Plain,
    Gzip,
    Zstd,
    Parquet,
}

impl FileType {
    pub fn of(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match extension.to_str().unwrap_or_default() {
            "gz" | "gzip" => Self::Gzip,
            "zst" | "zstd" => Self::Zstd,
            "parquet" | "pq" => Self::Parquet,
            other @ ("xz" | "bz2" | "zip" | "lz4" | "7z" | "xlsx" | "feather" | "arrow") => {
                bail!("cannot write .{other}: end the name in .csv, .csv.gz, .csv.zst or .parquet")
            }
            _ => Self::Plain,
        })
    }
}

/// A file gets its name only in `finish`, so an interrupted one never looks whole.
pub struct Sink {
    pub file_type: FileType,
    encoder: Encoder,
    unfinished: Option<(TempPath, PathBuf)>,
}

enum Encoder {
    Plain(File),
    Gzip(flate2::write::GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
}

impl Sink {
    pub fn create(path: &Path) -> Result<Self> {
        let file_type = FileType::of(path)?;
        let (file, unfinished) =
            open(path).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(Self { unfinished, ..Self::new(file, file_type)? })
    }

    pub fn new(file: File, file_type: FileType) -> Result<Self> {
        let encoder = match file_type {
            FileType::Gzip => {
                Encoder::Gzip(flate2::write::GzEncoder::new(file, flate2::Compression::new(2)))
            }
            FileType::Zstd => {
                let mut encoder = zstd::Encoder::new(file, 3)?;
                encoder.include_checksum(true)?;
                Encoder::Zstd(encoder)
            }
            FileType::Plain | FileType::Parquet => Encoder::Plain(file),
        };
        Ok(Self { file_type, encoder, unfinished: None })
    }

    pub fn finish(self) -> Result<()> {
        let file = match self.encoder {
            Encoder::Plain(file) => file,
            Encoder::Gzip(encoder) => encoder.finish()?,
            Encoder::Zstd(encoder) => encoder.finish()?,
        };
        let Some((unfinished, path)) = self.unfinished else { return Ok(()) };
        file.sync_all()?;
        unfinished.persist(&path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.encoder {
            Encoder::Plain(file) => file,
            Encoder::Gzip(encoder) => encoder,
            Encoder::Zstd(encoder) => encoder,
        }
    }
}

fn open(path: &Path) -> io::Result<(File, Option<(TempPath, PathBuf)>)> {
    // A pipe or a device must not be replaced.
    if path.metadata().is_ok_and(|file| !file.is_file()) {
        return Ok((File::create(path)?, None));
    }
    let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let directory = path.parent().unwrap_or(Path::new("/"));
    directory.metadata()?;
    let unfinished = tempfile::Builder::new()
        .prefix(".boardd-")
        .suffix(".partial")
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(directory)?;
    let (file, unfinished) = unfinished.into_parts();
    Ok((file, Some((unfinished, path))))
}

impl Write for Sink {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
