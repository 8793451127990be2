//! Tells the kind of a file from its first lines.

use anyhow::{Result, anyhow, bail};
use memchr::memmem;

use super::lines::{End, Lines};
use super::spelling::{self, Spelled};
use super::table::Table;

pub const SQLITE_HEADER: &[u8] = b"SQLite format 3\0";
const MOST_LINES_LOOKED_AT: u64 = 1000;
const MOST_BYTES_LOOKED_AT: usize = 4 << 20;

pub enum Content {
    /// It has no line, or only a recorder's remarks.
    Nothing,
    Frames,
    /// Its header has been read.
    Table(Box<Table>),
}

/// For a file that seems to be `what`.
pub fn unknown_kind(what: &str) -> anyhow::Error {
    anyhow!(
        "it seems to be {what}. boardd takes bitFlyer's frames in lines, Tardis's incremental_book_L2, \
         and executions in CSV, each plain, gzip or zstd, and its own archives"
    )
}

pub fn identify(lines: &mut Lines) -> Result<Content> {
    let (mut guess, mut bytes, mut is_cut) = (None, 0, false);
    while let Some(line) = lines.look_further()? {
        let text = line.text();
        if line.number == 1
            && let Some(format) = binary_format(text)
        {
            return Err(unknown_kind(format));
        }
        if memmem::find(text, b"lightning_").is_some() && text.contains(&b'{') {
            return Ok(Content::Frames);
        }
        if line.end != End::Cut
            && let Some(table) = Table::from_header(text)?
        {
            lines.skip_what_was_looked_at();
            return Ok(Content::Table(Box::new(table)));
        }
        is_cut |= line.end == End::Cut;
        if guess.is_none() && line.end != End::Cut && !is_a_remark(text) {
            guess = Some(describe(text));
        }
        bytes += text.len();
        if line.number >= MOST_LINES_LOOKED_AT || (guess.is_some() && bytes > MOST_BYTES_LOOKED_AT)
        {
            return Err(unknown_kind(
                &guess.unwrap_or("lines without a frame of bitFlyer's".into()),
            ));
        }
        if bytes > MOST_BYTES_LOOKED_AT {
            lines.skip_what_was_looked_at();
        }
    }
    match guess {
        Some(guess) => Err(unknown_kind(&guess)),
        None if is_cut => bail!("it is cut off before its first message"),
        None => Ok(Content::Nothing),
    }
}

/// Whether a file of nothing but such lines is only a connection that brought no message.
fn is_a_remark(text: &[u8]) -> bool {
    let spelled = spelling::parse(
        text,
        Some(&jiff::tz::TimeZone::UTC),
        &mut Default::default(),
        &mut Vec::new(),
    );
    matches!(spelled, Ok(Spelled::Break | Spelled::Subscription))
}

fn binary_format(start: &[u8]) -> Option<&'static str> {
    const SIGNATURES: [(&[u8], &str); 9] = [
        (SQLITE_HEADER, "an SQLite database, which cannot be read packed or from a pipe"),
        (b"PAR1", "a Parquet file"),
        (b"ARROW1", "an Arrow file"),
        (b"PK\x03\x04", "a zip file or an Excel workbook: unpack it, or save it as CSV"),
        (b"\xFD7zXZ", "packed with xz"),
        (b"BZh", "packed with bzip2"),
        (b"7z\xBC\xAF", "packed with 7-Zip"),
        (b"\x89HDF", "an HDF5 file"),
        (b"\x16\xD1\x16\xD1", "a file of InfluxDB's own: use `boardd import --influx`"),
    ];
    let is_tar = start.get(257..262) == Some(b"ustar");
    let known = SIGNATURES.iter().find(|(signature, _)| start.starts_with(signature));
    known.map(|(_, format)| *format).or(is_tar.then_some("a tar file: unpack it"))
}

fn describe(line: &[u8]) -> String {
    let text = String::from_utf8_lossy(&line[..line.len().min(200)]);
    let what = match text.trim_start() {
        text if text.contains(|letter: char| letter.is_control() && letter != '\t') => {
            return "binary data".into();
        }
        text if text.starts_with("lightning_")
            || text.starts_with("# DDL")
            || text.starts_with("# INFLUXDB") =>
        {
            return "InfluxDB's line protocol: load it there, and use `boardd import --influx`"
                .into();
        }
        text if text.starts_with('<') => "HTML or XML",
        text if text.starts_with('[') || text.contains('{') => "JSON without a frame of bitFlyer's",
        text if text.contains([',', ';', '\t']) => {
            "a table without the columns side, price and size"
        }
        _ => "text",
    };
    format!("{what} (`{:.60}`)", text.trim())
}
