//! One link: keeps a WebSocket connected and subscribed, and reports to the desk.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};
use tokio_tungstenite::tungstenite::error::{CapacityError, ProtocolError};
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message as Packet};
use tokio_tungstenite::{Connector, MaybeTlsStream, WebSocketStream};

use super::backoff::Backoff;
use super::desk::Desk;
use super::watch::SILENCE;
use crate::bitflyer::wire::{Frame, Transport};
use crate::bitflyer::{MAX_FRAME_BYTES, maintenance, socket_io};
use crate::market::{Board, Time};
use crate::{config, http};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
const PING_AFTER: Duration = Duration::from_secs(7);
/// A connection that answers pings and brings no data is given up after this.
const NO_DATA: Duration = Duration::from_secs(120);
/// The library clears this much memory for each read, so a small buffer is cheaper.
const READ_BUFFER_BYTES: usize = 16 << 10;
/// With this much waiting, the archive gets it without waiting for the second to end.
const EARLY_BATCH_BYTES: usize = 1 << 20;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub enum Order {
    /// Sent once a second, so that a link needs no timer of its own.
    Tick,
    Resubscribe(String),
}

pub struct Link {
    pub index: usize,
    pub config: config::Link,
    pub desk: Rc<RefCell<Desk>>,
    pub orders: mpsc::Receiver<Order>,
    pub batch_is_full: Rc<Notify>,
}

#[derive(Debug, thiserror::Error)]
#[error("closed for maintenance")]
struct Maintenance;

/// One connection's state.
#[derive(Default)]
struct Session {
    outbox: Vec<Packet>,
    requests: u64,
    is_subscribed: bool,
    opened: Time,
    heard: Time,
    pinged: Time,
    delivered: Option<Time>,
    heartbeat: Option<tokio::time::Interval>,
    board: Board,
}

impl Link {
    pub async fn run(mut self) {
        let mut backoff = Backoff::default();
        loop {
            let mut session = Session::default();
            let Err(error) = self.converse(&mut session).await;
            let cause = http::quote(&describe(&error), None);
            let closed = Time::monotonic();
            self.desk.borrow_mut().disconnected(
                self.index,
                &cause,
                error.is::<Maintenance>(),
                closed,
            );
            let is_banned = matches!(
                error.downcast_ref(),
                Some(Error::Http(reply)) if matches!(reply.status().as_u16(), 403 | 429)
            );
            let delivered_for =
                session.delivered.map_or(Duration::ZERO, |_| closed.since(session.opened));
            drop(session);
            let is_standby = || self.desk.borrow().others_deliver(self.index, Time::monotonic());
            backoff.note(delivered_for, is_standby(), is_banned, fastrand::f64());
            // The pause shrinks if the other links fail meanwhile.
            while let Some(left) =
                backoff.pause(is_standby()).checked_sub(Time::monotonic().since(closed))
            {
                sleep(left.min(Duration::from_secs(1))).await;
            }
        }
    }

    async fn connect(&self) -> Result<Socket> {
        let url = self.config.transport.endpoint(self.config.url.as_str());
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(Some(MAX_FRAME_BYTES))
            .max_frame_size(Some(MAX_FRAME_BYTES));
        let tls = url.starts_with("wss").then(|| Connector::Rustls(http::tls_config()));
        let asked = Time::monotonic();
        let connecting =
            tokio_tungstenite::connect_async_tls_with_config(url, Some(limits), true, tls);
        let (socket, reply) = timeout(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|_| anyhow!("no answer in time"))??;
        if let Some(date) = http::date(reply.headers()) {
            self.desk.borrow_mut().see_date(date, &(asked..Time::monotonic()));
        }
        Ok(socket)
    }

    async fn converse(&mut self, session: &mut Session) -> Result<std::convert::Infallible> {
        let mut socket = self.connect().await?;
        while self.orders.try_recv().is_ok() {}
        (session.opened, session.heard) = (Time::monotonic(), Time::monotonic());
        if self.config.transport == Transport::JsonRpc {
            self.subscribe(session);
        }
        loop {
            if !session.outbox.is_empty() {
                let mut packets = futures_util::stream::iter(session.outbox.drain(..).map(Ok));
                let sending = timeout(SEND_TIMEOUT, socket.send_all(&mut packets));
                // A failed send is not the end: what the server sent before it closed is still to be read.
                sending.await.context("the server takes no data")?.ok();
            }
            let heartbeat = async {
                match &mut session.heartbeat {
                    Some(interval) => interval.tick().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(order) = self.orders.recv() => self.obey(order, session)?,
                _ = heartbeat => session.outbox.push(Packet::text(socket_io::PING)),
                packet = socket.next() => self.receive(packet.context("closed by the server")??, session)?,
            }
            // Frames that are already buffered would otherwise keep the other links waiting.
            tokio::task::consume_budget().await;
        }
    }

    fn request(&self, method: &str, channel: &str, session: &mut Session) {
        session.requests += 1;
        session.outbox.push(Packet::text(self.config.transport.request(
            method,
            channel,
            session.requests,
        )));
    }

    fn subscribe(&self, session: &mut Session) {
        if !std::mem::replace(&mut session.is_subscribed, true) {
            let mut desk = self.desk.borrow_mut();
            desk.channel_names()
                .iter()
                .for_each(|channel| self.request("subscribe", channel, session));
            desk.connected(self.index, Time::monotonic());
        }
    }

    fn obey(&self, order: Order, session: &mut Session) -> Result<()> {
        let now = Time::monotonic();
        match order {
            Order::Resubscribe(channel) => {
                self.request("unsubscribe", &channel, session);
                self.request("subscribe", &channel, session);
            }
            Order::Tick if session.heard + PING_AFTER > now => {}
            Order::Tick if session.pinged <= session.heard => {
                session.pinged = now;
                session.outbox.push(Packet::Ping(Default::default()));
            }
            Order::Tick if session.pinged + (SILENCE - PING_AFTER) <= now => {
                bail!("no answer to a ping")
            }
            Order::Tick => {}
        }
        let expects_data = self.desk.borrow().expects_a_beat() || !session.is_subscribed;
        if expects_data && session.delivered.unwrap_or(session.opened) + NO_DATA <= now {
            bail!("connected, but no data comes");
        }
        Ok(())
    }

    fn receive(&self, packet: Packet, session: &mut Session) -> Result<()> {
        let now = Time::monotonic();
        session.heard = now;
        let bytes: &[u8] = match &packet {
            Packet::Text(text) => text.as_ref(),
            Packet::Binary(bytes) => bytes,
            Packet::Close(Some(close)) if u16::from(close.code) == maintenance::CLOSE_CODE => {
                bail!(Maintenance)
            }
            Packet::Close(Some(close)) => {
                bail!("closed by the server: {} {}", close.code, close.reason)
            }
            Packet::Close(None) => bail!("closed by the server"),
            _ => return Ok(()),
        };
        let (mut board, mut is_closed) = (std::mem::take(&mut session.board), false);
        let decoded = packet.to_text().map_err(anyhow::Error::from).and_then(|text| {
            self.config.transport.decode(text, &mut board, &mut |frame| {
                is_closed |= frame == Frame::Closed;
                self.act_on(frame, session, now);
            })
        });
        session.board = board;
        let mut desk = self.desk.borrow_mut();
        if let Err(error) = decoded {
            desk.unreadable(self.index, bytes, &format!("{error:#}"), now);
        }
        if desk.waiting_bytes() >= EARLY_BATCH_BYTES {
            self.batch_is_full.notify_one();
        }
        anyhow::ensure!(!is_closed, "closed by the server");
        Ok(())
    }

    fn act_on(&self, frame: Frame, session: &mut Session, now: Time) {
        match frame {
            Frame::Message { channel, product, message } => {
                session.delivered = Some(now);
                self.desk.borrow_mut().message(self.index, channel, &product, message, now);
            }
            Frame::Heartbeats(period) => {
                let mut interval =
                    tokio::time::interval_at(tokio::time::Instant::now() + period, period);
                interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
                session.heartbeat = Some(interval);
            }
            Frame::Ready => self.subscribe(session),
            Frame::Answer(text) => session.outbox.push(Packet::text(text)),
            Frame::Refused(cause) => {
                self.desk.borrow_mut().complain(
                    self.index,
                    &format!("refused a request: {cause}"),
                    now,
                );
            }
            Frame::Closed | Frame::Nothing => {}
        }
    }
}

fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(Error::Capacity(CapacityError::MessageTooLong { size, .. })) => {
            format!("a frame of {size} bytes is over the limit of 16 MiB")
        }
        Some(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake)) => {
            "the connection was cut".into()
        }
        Some(Error::Io(error)) => error.to_string(),
        _ => error.to_string(),
    }
}
