//! Accepts connections, a bounded number at a time, until a signal comes.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use log::{info, warn};
use tokio::net::{TcpListener, TcpStream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Semaphore;

use super::routes;
use super::site::Site;
use crate::archive::Directory;
use crate::config::Config;

const MOST_CONNECTIONS: usize = 256;
const MOST_HEAD_BYTES: usize = 16 << 10;
/// Also how long a connection may be idle.
const HEAD_PATIENCE: Duration = Duration::from_secs(10);
/// For a client that has stopped reading.
const SEND_PATIENCE: Duration = Duration::from_secs(30);
/// The recorder and InfluxDB come first.
const NICENESS: i32 = 10;

pub fn serve(config: Config, directory: Directory) -> Result<()> {
    let site = Arc::new(Site::new(config, directory)?);
    rustix::process::setpriority_process(None, NICENESS).ok();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(listen(site));
    // An export may be running.
    runtime.shutdown_background();
    outcome
}

async fn listen(site: Arc<Site>) -> Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let address = site.config.web.listen.0;
    let listener = TcpListener::bind(address).await.with_context(|| {
        format!(
            "cannot listen on {address}: is `boardd serve` running already? Else correct `listen`"
        )
    })?;
    info!("serving {} at http://{}", site.directory.path().display(), listener.local_addr()?);
    sd_notify::notify(&[sd_notify::NotifyState::Ready]).ok();
    tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        outcome = accept(listener, site) => outcome,
    }
}

async fn accept(listener: TcpListener, site: Arc<Site>) -> Result<()> {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    loop {
        let place = places.clone().acquire_owned().await?;
        match listener.accept().await {
            Ok((socket, _)) => {
                let site = site.clone();
                tokio::spawn(async move {
                    // A client that goes away or talks nonsense is not worth a line in the log.
                    converse(socket, site).await.ok();
                    drop(place);
                });
            }
            Err(error) => {
                warn!("cannot accept a connection: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        }
    }
}

async fn converse(socket: TcpStream, site: Arc<Site>) -> Result<()> {
    socket.set_nodelay(true)?;
    rustix::net::sockopt::set_tcp_user_timeout(&socket, SEND_PATIENCE.as_millis() as u32)?;
    let service = service_fn(|request: hyper::Request<_>| {
        let (site, head) = (site.clone(), request.into_parts().0);
        async move { Ok::<_, Infallible>(routes::answer(&site, head).await) }
    });
    let mut settings = http1::Builder::new();
    settings
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_PATIENCE)
        .max_buf_size(MOST_HEAD_BYTES);
    Ok(settings.serve_connection(TokioIo::new(socket), service).await?)
}
