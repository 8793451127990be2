//! The simulated exchange: numbered links in both transports, REST beside them, and faults.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, mpsc};
use std::time::{Duration, Instant};

use tungstenite::Message;

use crate::http::{self, Request, Response, Server, Tls};
use crate::socket::{self, Command, Socket};
use crate::{Frame, Rest, wait_for};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    JsonRpc,
    SocketIo,
}

#[derive(Default)]
struct Link {
    sockets: Vec<(Transport, Arc<Socket>)>,
    attempts: usize,
    is_refusing: bool,
    is_muted: bool,
    delay: Duration,
}

type Links = Arc<Mutex<BTreeMap<usize, Link>>>;

pub struct Exchange {
    server: Server,
    links: Links,
    pub rest: Arc<Rest>,
}

impl Default for Exchange {
    fn default() -> Self {
        Self::start(0, None)
    }
}

impl Exchange {
    pub fn start(port: u16, tls: Tls) -> Self {
        let (links, rest) = (Links::default(), Arc::new(Rest::default()));
        let shared = (links.clone(), rest.clone());
        let server = Server::start(port, tls, move |request| {
            match request.headers.contains_key("upgrade") {
                true => accept(&shared.0, &shared.1, &request),
                false => shared.1.answer(&request),
            }
        });
        Self { server, links, rest }
    }

    pub fn rest_url(&self) -> String {
        self.server.url("http")
    }

    pub fn link_url(&self, link: usize, transport: Transport) -> String {
        let path = if transport == Transport::JsonRpc { "/json-rpc" } else { "" };
        format!("{}/{link}{path}", self.server.url("ws"))
    }

    /// The `[bitflyer]` table for a boardd with these links.
    pub fn settings(&self, transports: &[Transport]) -> String {
        let link = |(link, &transport): (usize, &Transport)| {
            let name = if transport == Transport::JsonRpc { "json-rpc" } else { "socket-io" };
            format!(r#"{{ transport = "{name}", url = "{}" }}"#, self.link_url(link, transport))
        };
        let links: Vec<_> = transports.iter().enumerate().map(link).collect();
        format!("[bitflyer]\nrest_url = \"{}\"\nlinks = [{}]\n", self.rest_url(), links.join(", "))
    }

    fn links(&self) -> MutexGuard<'_, BTreeMap<usize, Link>> {
        let mut links = self.links.lock().unwrap();
        for link in links.values_mut() {
            link.sockets.retain(|(_, socket)| !socket.state.lock().unwrap().is_closed);
        }
        links
    }

    fn with_link<T>(&self, link: usize, work: impl FnOnce(&mut Link) -> T) -> T {
        work(self.links().entry(link).or_default())
    }

    /// How many channels the link's newest connection gets.
    pub fn subscriptions(&self, link: usize) -> usize {
        self.with_link(link, |link| {
            let state = link.sockets.last().map(|(_, socket)| socket.state.lock().unwrap());
            state
                .filter(|state| !state.is_frozen)
                .map_or(0, |state| state.channels.difference(&state.dead).count())
        })
    }

    /// Waits until each of the first `links` has subscribed to `channels` channels.
    #[track_caller]
    pub fn wait_for_subscribers(&self, links: usize, channels: usize) {
        wait_for("subscriptions", || (0..links).all(|link| self.subscriptions(link) >= channels));
    }

    /// How often a connection was asked for, refused or not.
    pub fn attempts(&self, link: usize) -> usize {
        self.with_link(link, |link| link.attempts)
    }

    /// Sends a frame to its subscribers. Returns whether there was one.
    pub fn publish(&self, frame: &Frame) -> bool {
        self.rest.see(frame);
        let (channel, mut was_sent) = (frame.channel(), false);
        let links = self.links();
        let sockets = links
            .values()
            .filter(|link| !link.is_muted)
            .flat_map(|link| link.sockets.iter().map(|socket| (link.delay, socket)));
        for (delay, (transport, socket)) in sockets {
            let state = socket.state.lock().unwrap();
            if state.channels.contains(&channel)
                && !state.dead.contains(&channel)
                && !state.is_frozen
            {
                let text = if *transport == Transport::JsonRpc {
                    frame.json_rpc()
                } else {
                    frame.socket_io()
                };
                let command = if delay.is_zero() {
                    Command::Send(text.into())
                } else {
                    Command::SendAt(Instant::now() + delay, text.into())
                };
                was_sent |= socket.commands.send(command).is_ok();
            }
        }
        was_sent
    }

    /// Publishes frames at `pace` times their own.
    pub fn play<F: std::borrow::Borrow<Frame>>(
        &self,
        frames: impl IntoIterator<Item = F>,
        pace: f64,
    ) {
        let (started, mut first) = (Instant::now(), None);
        for frame in frames {
            let frame = frame.borrow();
            let since_first = (frame.time - *first.get_or_insert(frame.time)).max(0);
            std::thread::sleep(
                Duration::from_nanos((since_first as f64 / pace) as u64)
                    .saturating_sub(started.elapsed()),
            );
            self.publish(frame);
        }
    }

    /// Sends any bytes, as text if they are.
    pub fn send_raw(&self, link: usize, bytes: impl Into<Vec<u8>>) {
        let message = String::from_utf8(bytes.into())
            .map_or_else(|error| Message::binary(error.into_bytes()), Message::text);
        self.with_link(link, |link| {
            link.sockets
                .iter()
                .for_each(|(_, socket)| drop(socket.commands.send(Command::Send(message.clone()))));
        });
    }

    /// Drops the link's connections, after what was published so far.
    pub fn cut(&self, link: usize) {
        self.with_link(link, |link| {
            link.sockets.drain(..).for_each(|(_, socket)| drop(socket.commands.send(Command::Cut)))
        });
    }

    /// Closes every link as the daily maintenance does, and refuses new connections.
    pub fn close_for_maintenance(&self) {
        for link in self.links().values_mut() {
            link.is_refusing = true;
            for (_, socket) in link.sockets.drain(..) {
                socket.commands.send(Command::Close(1012, "scheduled maintenance")).ok();
            }
        }
    }

    /// Closes one link with the code of a maintenance, as a server's restart does.
    pub fn restart_server(&self, link: usize) {
        self.with_link(link, |link| {
            for (_, socket) in link.sockets.drain(..) {
                socket.commands.send(Command::Close(1012, "restart")).ok();
            }
        });
    }

    /// Makes a link this much later than the others.
    pub fn delay(&self, link: usize, millis: u64) {
        self.with_link(link, |link| link.delay = Duration::from_millis(millis));
    }

    pub fn refuse(&self, link: usize, is_refusing: bool) {
        self.with_link(link, |link| link.is_refusing = is_refusing);
    }

    /// A muted link answers pings and subscriptions, and carries no data.
    pub fn mute(&self, link: usize, is_muted: bool) {
        self.with_link(link, |link| link.is_muted = is_muted);
    }

    /// Leaves the link's connections half open: they neither send, answer nor close.
    pub fn freeze(&self, link: usize) {
        self.with_link(link, |link| {
            link.sockets
                .iter()
                .for_each(|(_, socket)| socket.state.lock().unwrap().is_frozen = true)
        });
    }

    /// Silences one channel until it is subscribed to again.
    pub fn kill_channel(&self, link: usize, channel: &str) {
        self.with_link(link, |link| {
            link.sockets.iter().for_each(|(_, socket)| {
                socket.state.lock().unwrap().dead.insert(channel.into());
            });
        });
    }
}

fn accept(links: &Links, rest: &Rest, request: &Request) -> Response {
    let number = request.path.split('/').nth(1).and_then(|number| number.parse().ok()).unwrap_or(0);
    let transport =
        if request.path.contains("/socket.io/") { Transport::SocketIo } else { Transport::JsonRpc };
    let mut links = links.lock().unwrap();
    let link = links.entry(number).or_default();
    link.attempts += 1;
    if link.is_refusing {
        return Response::Nothing;
    }
    let (commands, received) = mpsc::channel();
    let socket = Arc::new(Socket { commands, state: Mutex::default() });
    link.sockets.push((transport, socket.clone()));
    let key =
        tungstenite::handshake::derive_accept_key(request.headers["sec-websocket-key"].as_bytes());
    let date =
        rest.state().dates_handshakes.then(|| format!("Date: {}\r\n", http::date(crate::now())));
    let handshake = format!(
        "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n{}Sec-WebSocket-Accept: {key}\r\n\r\n",
        date.unwrap_or_default()
    );
    Response::Upgrade(Box::new(move |connection| {
        socket::serve(&socket, &received, transport, &handshake, connection)
    }))
}
