//! What every request shares, and the bounds on how many are worked on at once.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::StatusCode;
use hyper::body::Bytes;
use hyper::header::{CONTENT_ENCODING, HeaderValue};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::guard::Guard;
use super::reply::{self, Content, Refusal, Response};
use crate::archive::{Archive, Directory};
use crate::config::Config;

const WORKERS: usize = 2;
/// Answers that wait, are worked on, or are still being sent.
const MOST_ANSWERS: usize = 64;
const MOST_EXPORTS: usize = 2;
/// How long a request waits for its turn.
const PATIENCE: Duration = Duration::from_secs(20);
const GZIP_FROM_BYTES: usize = 4 << 10;

pub struct Site {
    pub config: Config,
    pub directory: Directory,
    pub guard: Guard,
    workers: Arc<Semaphore>,
    answers: Arc<Semaphore>,
    exports: Arc<Semaphore>,
}

/// Holds its place among the answers until it has been sent.
struct Unsent {
    bytes: Vec<u8>,
    _place: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for Unsent {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

pub fn busy() -> Refusal {
    Refusal(StatusCode::SERVICE_UNAVAILABLE, "it is busy with other requests: try again".into())
}

impl Site {
    pub fn new(config: Config, directory: Directory) -> Result<Self> {
        let [workers, answers, exports] =
            [WORKERS, MOST_ANSWERS, MOST_EXPORTS].map(|places| Semaphore::new(places).into());
        Ok(Self { guard: Guard::new(&config.web)?, config, directory, workers, answers, exports })
    }

    /// Each request has a connection of its own, so a file that was set aside is never read on.
    pub fn archive(&self) -> Result<Archive> {
        Archive::read(&self.directory)
    }

    /// Runs `work` on a thread, in its turn. If the client goes away before that, it never runs.
    pub async fn run<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (site, turn) = (self.clone(), wait_for(&self.workers).await?);
        let work = move || {
            let _turn = turn;
            work(&site)
        };
        tokio::task::spawn_blocking(work).await?
    }

    pub async fn answer(
        self: &Arc<Self>,
        takes_gzip: bool,
        work: impl FnOnce(&Self) -> Result<Content> + Send + 'static,
    ) -> Result<Response> {
        let place = self.answers.clone().try_acquire_owned().map_err(|_| busy())?;
        self.run(move |site| {
            let Content { media_type, mut bytes } = work(site)?;
            let is_packed = takes_gzip && bytes.len() >= GZIP_FROM_BYTES;
            if is_packed {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(&bytes)?;
                bytes = encoder.finish()?;
            }
            let mut response =
                reply::whole(media_type, Bytes::from_owner(Unsent { bytes, _place: place }));
            if is_packed {
                response.headers_mut().insert(CONTENT_ENCODING, HeaderValue::from_static("gzip"));
            }
            Ok(response)
        })
        .await
    }

    /// Exports last as long as their readers do, so they have turns of their own.
    pub async fn turn_to_export(&self) -> Result<OwnedSemaphorePermit> {
        wait_for(&self.exports).await
    }
}

async fn wait_for(places: &Arc<Semaphore>) -> Result<OwnedSemaphorePermit> {
    Ok(tokio::time::timeout(PATIENCE, places.clone().acquire_owned())
        .await
        .map_err(|_| busy())??)
}
