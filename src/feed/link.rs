//! One link: keeps a WebSocket connected and subscribed, and reports to the feed.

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

use super::reconnect::Reconnect;
use super::router::Feed;
use crate::bitflyer::{Frame, MAX_FRAME_BYTES, Transport, maintenance, socket_io};
use crate::config::LinkAddress;
use crate::http::{self, ServerTime};
use crate::market::{Board, Uptime};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
const PING_AFTER: Duration = Duration::from_secs(7);
const PONG_TIMEOUT: Duration = Duration::from_secs(8);
/// A connection that answers pings and brings no data is given up after this.
const NO_DATA: Duration = Duration::from_secs(20);
/// The library clears this much memory for each read, so a small buffer is cheaper.
const READ_BUFFER_BYTES: usize = 4 << 10;

type Socket = WebSocketStream<MaybeTlsStream<TcpStream>>;

pub enum Order {
    /// Sent once a second, so that a link needs no timer of its own.
    Tick,
    Resubscribe(String),
}

pub struct Link {
    pub index: usize,
    pub address: LinkAddress,
    pub feed: Rc<RefCell<Feed>>,
    pub orders: mpsc::Receiver<Order>,
    pub batch_is_full: Rc<Notify>,
}

#[derive(Debug, thiserror::Error)]
#[error("closed for maintenance")]
struct ClosedForMaintenance;

/// One connection's state.
#[derive(Default)]
struct Connection {
    outbox: Vec<Packet>,
    requests: u64,
    is_subscribed: bool,
    opened: Uptime,
    heard: Uptime,
    pinged: Uptime,
    delivered: Option<Uptime>,
    heartbeat: Option<tokio::time::Interval>,
    board: Board,
}

impl Link {
    pub async fn run(mut self) {
        let mut reconnect = Reconnect::default();
        loop {
            let mut connection = Connection::default();
            let Err(error) = self.converse(&mut connection).await;
            let cause = http::quote(&describe(&error), None);
            let closed = Uptime::now();
            self.feed.borrow_mut().disconnected(
                self.index,
                &cause,
                error.is::<ClosedForMaintenance>(),
                closed,
            );
            let is_banned = matches!(
                error.downcast_ref(),
                Some(Error::Http(reply)) if matches!(reply.status().as_u16(), 403 | 429)
            );
            let delivered_for =
                connection.delivered.map_or(Duration::ZERO, |_| closed.since(connection.opened));
            drop(connection);
            let is_standby = || self.feed.borrow().others_deliver(self.index, Uptime::now());
            reconnect.note(delivered_for, is_standby(), is_banned, fastrand::f64());
            // The pause shrinks if the other links fail meanwhile.
            while let Some(left) = reconnect.pause(is_standby()).checked_sub(closed.elapsed()) {
                sleep(left.min(Duration::from_secs(1))).await;
            }
        }
    }

    async fn connect(&self) -> Result<Socket> {
        let url = self.address.transport.endpoint(self.address.url.as_str());
        let limits = WebSocketConfig::default()
            .read_buffer_size(READ_BUFFER_BYTES)
            .max_message_size(Some(MAX_FRAME_BYTES))
            .max_frame_size(Some(MAX_FRAME_BYTES));
        let tls = url.starts_with("wss").then(|| Connector::Rustls(http::tls_config()));
        let asked = Uptime::now();
        let connecting =
            tokio_tungstenite::connect_async_tls_with_config(url, Some(limits), true, tls);
        let (socket, reply) = timeout(CONNECT_TIMEOUT, connecting)
            .await
            .map_err(|_| anyhow!("no answer in time"))??;
        self.feed.borrow_mut().see_reply(&ServerTime::of_handshake(reply.headers(), asked));
        Ok(socket)
    }

    async fn converse(&mut self, connection: &mut Connection) -> Result<std::convert::Infallible> {
        let mut socket = self.connect().await?;
        while self.orders.try_recv().is_ok() {}
        (connection.opened, connection.heard) = (Uptime::now(), Uptime::now());
        if self.address.transport == Transport::JsonRpc {
            self.subscribe(connection);
        }
        loop {
            if !connection.outbox.is_empty() {
                let mut packets = futures_util::stream::iter(connection.outbox.drain(..).map(Ok));
                let sending = timeout(SEND_TIMEOUT, socket.send_all(&mut packets));
                // A failed send is not the end: what the server sent before it closed is still to be read.
                sending.await.context("the server takes no data")?.ok();
            }
            let heartbeat = async {
                match &mut connection.heartbeat {
                    Some(interval) => interval.tick().await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                biased;
                Some(order) = self.orders.recv() => self.obey(order, connection)?,
                _ = heartbeat => connection.outbox.push(Packet::text(socket_io::PING)),
                packet = socket.next() => self.receive(packet.context("closed by the server")??, connection)?,
            }
            // Frames that are already buffered would otherwise keep the other links waiting.
            tokio::task::consume_budget().await;
        }
    }

    fn request(&self, method: &str, channel: &str, connection: &mut Connection) {
        connection.requests += 1;
        connection.outbox.push(Packet::text(self.address.transport.request(
            method,
            channel,
            connection.requests,
        )));
    }

    fn subscribe(&self, connection: &mut Connection) {
        if !std::mem::replace(&mut connection.is_subscribed, true) {
            let mut feed = self.feed.borrow_mut();
            feed.channel_names()
                .for_each(|channel| self.request("subscribe", &channel, connection));
            feed.connected(self.index, Uptime::now());
        }
    }

    fn obey(&self, order: Order, connection: &mut Connection) -> Result<()> {
        let now = Uptime::now();
        match order {
            Order::Resubscribe(channel) => {
                self.request("unsubscribe", &channel, connection);
                self.request("subscribe", &channel, connection);
            }
            Order::Tick if connection.heard + PING_AFTER > now => {}
            Order::Tick if connection.pinged <= connection.heard => {
                connection.pinged = now;
                connection.outbox.push(Packet::Ping(Default::default()));
            }
            Order::Tick if connection.pinged + PONG_TIMEOUT <= now => {
                bail!("no answer to a ping")
            }
            Order::Tick => {}
        }
        let expects_data = self.feed.borrow().expects_a_beat() || !connection.is_subscribed;
        if expects_data && connection.delivered.unwrap_or(connection.opened) + NO_DATA <= now {
            bail!("connected, but no data comes");
        }
        Ok(())
    }

    fn receive(&self, packet: Packet, connection: &mut Connection) -> Result<()> {
        let now = Uptime::now();
        connection.heard = now;
        let bytes: &[u8] = match &packet {
            Packet::Text(text) => text.as_ref(),
            Packet::Binary(bytes) => bytes,
            Packet::Close(Some(close)) if u16::from(close.code) == maintenance::CLOSE_CODE => {
                bail!(ClosedForMaintenance)
            }
            Packet::Close(Some(close)) => {
                bail!("closed by the server: {} {}", close.code, close.reason)
            }
            Packet::Close(None) => bail!("closed by the server"),
            _ => return Ok(()),
        };
        let (mut board, mut is_closed) = (std::mem::take(&mut connection.board), false);
        let decoded = packet.to_text().map_err(anyhow::Error::from).and_then(|text| {
            self.address.transport.decode(text, &mut board, &mut |frame| {
                is_closed |= frame == Frame::Closed;
                self.act_on(frame, connection, now);
            })
        });
        connection.board = board;
        let mut feed = self.feed.borrow_mut();
        if let Err(error) = decoded {
            feed.unreadable(self.index, bytes, &format!("{error:#}"), now);
        }
        if feed.has_a_full_batch() {
            self.batch_is_full.notify_one();
        }
        anyhow::ensure!(!is_closed, "closed by the server");
        Ok(())
    }

    fn act_on(&self, frame: Frame, connection: &mut Connection, now: Uptime) {
        match frame {
            Frame::Delivery(delivery) => {
                connection.delivered = Some(now);
                self.feed.borrow_mut().deliver(self.index, delivery, now);
            }
            Frame::Heartbeats(period) => {
                let mut interval =
                    tokio::time::interval_at(tokio::time::Instant::now() + period, period);
                interval.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
                connection.heartbeat = Some(interval);
            }
            Frame::Ready => self.subscribe(connection),
            Frame::Answer(text) => connection.outbox.push(Packet::text(text)),
            Frame::Refused(cause) => self.feed.borrow_mut().refused(self.index, &cause, now),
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
