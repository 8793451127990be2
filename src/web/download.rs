//! An export, sent as it is made. It goes at its reader's pace, and stops when the reader has gone.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use anyhow::Result;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Bytes, Frame};
use hyper::header::{CONTENT_DISPOSITION, HeaderValue};
use tokio::io::AsyncReadExt;
use tokio::net::UnixStream;
use tokio::task::JoinHandle;

use super::parameters::Parameters;
use super::reply::{self, Response, bad_request};
use super::site::Site;
use crate::health::TimeRange;
use crate::http::encode;
use crate::market::{Span, Time};
use crate::replay::export::{
    self, FileType, MOST_DEPTH, Request, Selection, Subject, Target, USUAL_DEPTH,
};

const CHUNK_BYTES: usize = 64 << 10;
const ENDINGS: [(&str, FileType, &str); 7] = [
    (".csv", FileType::Plain, "text/csv; charset=utf-8"),
    (".csv.gz", FileType::Gzip, "application/gzip"),
    (".csv.zst", FileType::Zstd, "application/zstd"),
    (".parquet", FileType::Parquet, "application/vnd.apache.parquet"),
    (".log", FileType::Plain, "text/plain; charset=utf-8"),
    (".log.gz", FileType::Gzip, "application/gzip"),
    (".log.zst", FileType::Zstd, "application/zstd"),
];

struct Plan {
    selection: Selection,
    span: Span,
    gaps: usize,
}

pub async fn export(
    site: &Arc<Site>,
    kind: &str,
    file: &str,
    mut parameters: Parameters,
    is_head: bool,
) -> Result<Response> {
    let range = parameters.take_range()?;
    let depth = parameters
        .take_count("depth", 1..=MOST_DEPTH.into())?
        .map_or(USUAL_DEPTH, |depth| depth as u16);
    parameters.finish()?;
    let mut endings = ENDINGS.into_iter();
    let (product, file_type, media_type) = endings
        .find_map(|(ending, file_type, media_type)| {
            Some((file.strip_suffix(ending)?, file_type, media_type))
        })
        .ok_or_else(|| bad_request("end the name in .csv, .csv.gz, .csv.zst or .parquet"))?;
    let names = [kind, product].map(str::to_owned);
    let plan = site.run(move |site| plan(site, &names, range, depth)).await?;
    if file_type == FileType::Parquet
        && matches!(plan.selection.subject, Subject::Raw | Subject::Unreadable)
    {
        return Err(bad_request("a capture is text, not Parquet: end the name in .log"));
    }
    let gaps = plan.gaps;
    // The length is not known. DuckDB asks for it with HEAD, and without one reads the file whole.
    let running = match is_head {
        true => None,
        false => Some(start(site, plan, file_type).await?),
    };
    let body = StreamBody::new(futures_util::stream::try_unfold(running, next_chunk));
    let mut response = reply::response(media_type, body.boxed_unsync());
    let name = format!("attachment; filename=\"{}-{}\"", encode(kind), encode(file));
    response.headers_mut().insert(CONTENT_DISPOSITION, HeaderValue::try_from(name)?);
    response.headers_mut().insert("boardd-gaps", gaps.into());
    Ok(response)
}

fn plan(site: &Site, [kind, product]: &[String; 2], range: TimeRange, depth: u16) -> Result<Plan> {
    let archive = site.archive()?;
    let selection = Selection::find(&archive, kind, product, depth)?;
    let span = selection.up_to_now(range.or(&selection.extent)?);
    let mut gaps = 0;
    for stream in &selection.streams {
        gaps += archive.timeline(stream, &span, Time::now())?.gaps().count();
    }
    Ok(Plan { selection, span, gaps })
}

/// What the export writes to, and how it ends.
type Running = (UnixStream, JoinHandle<Result<()>>);

async fn start(
    site: &Arc<Site>,
    Plan { selection, span, .. }: Plan,
    file_type: FileType,
) -> Result<Running> {
    let (site, turn) = (site.clone(), site.turn_to_export().await?);
    let (reader, writer) = std::os::unix::net::UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    let work = move || {
        let (_turn, target) = (turn, Target::Open(OwnedFd::from(writer), file_type));
        let request = Request { archive: &site.archive()?, span, target, progress: &|_| {} };
        export::export(&selection, &request).map(drop)
    };
    Ok((UnixStream::from_std(reader)?, tokio::task::spawn_blocking(work)))
}

/// An error breaks the connection off, so that a part never passes for the whole.
async fn next_chunk(
    running: Option<Running>,
) -> io::Result<Option<(Frame<Bytes>, Option<Running>)>> {
    let Some((mut reader, outcome)) = running else { return Ok(None) };
    let mut chunk = Vec::with_capacity(CHUNK_BYTES);
    if reader.read_buf(&mut chunk).await? > 0 {
        return Ok(Some((Frame::data(chunk.into()), Some((reader, outcome)))));
    }
    let outcome = outcome.await?.inspect_err(|error| log::warn!("an export failed: {error:#}"));
    outcome.map(|()| None).map_err(io::Error::other)
}
