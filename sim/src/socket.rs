//! One WebSocket connection of the simulated exchange, in either protocol.

use std::collections::{HashSet, VecDeque};
use std::io::{ErrorKind, Write};
use std::net::Shutdown;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tungstenite::protocol::{CloseFrame, Role};
use tungstenite::{Error, Message, WebSocket};

use crate::Transport;
use crate::http::{Connection, Duplex};

const PING_EVERY: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(5);

pub enum Command {
    Send(Message),
    SendAt(Instant, Message),
    Cut,
    Close(u16, &'static str),
}

/// The exchange's handle on a connection.
pub struct Socket {
    pub commands: Sender<Command>,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    pub channels: HashSet<String>,
    /// Channels that stay silent until they are subscribed to again.
    pub dead: HashSet<String>,
    /// Nothing is read or written, as if the network had gone.
    pub is_frozen: bool,
    pub is_closed: bool,
}

pub fn serve(
    socket: &Arc<Socket>,
    commands: &Receiver<Command>,
    transport: Transport,
    handshake: &str,
    connection: Connection,
) {
    converse(socket, commands, transport, handshake, connection).ok();
    socket.state.lock().unwrap().is_closed = true;
}

fn converse(
    socket: &Socket,
    commands: &Receiver<Command>,
    transport: Transport,
    handshake: &str,
    (mut stream, tcp): Connection,
) -> Result<(), Error> {
    stream.write_all(handshake.as_bytes())?;
    let mut web = WebSocket::from_raw_socket(stream, Role::Server, None);
    if transport == Transport::SocketIo {
        web.write(r#"0{"sid":"a","upgrades":[],"pingInterval":15000,"pingTimeout":3000,"maxPayload":1000000}"#.into())?;
        web.write("40".into())?;
    }
    let (mut pinged, mut delayed) = (Instant::now(), VecDeque::new());
    loop {
        web.flush()?;
        let first = match commands.recv_timeout(POLL) {
            Err(RecvTimeoutError::Disconnected) => return Ok(()),
            first => first.ok(),
        };
        for command in first.into_iter().chain(commands.try_iter()) {
            match command {
                Command::Send(message) => web.write(message)?,
                Command::SendAt(due, message) => delayed.push_back((due, message)),
                Command::Close(code, reason) => {
                    web.close(Some(CloseFrame { code: code.into(), reason: reason.into() }))?
                }
                Command::Cut => {
                    // Reading to the end avoids a reset, which would take unread frames with it.
                    web.flush()?;
                    tcp.shutdown(Shutdown::Write)?;
                    return Ok(std::io::copy(&mut &tcp, &mut std::io::sink()).map(drop)?);
                }
            }
        }
        while let Some((_, message)) = delayed.pop_front_if(|(due, _)| *due <= Instant::now()) {
            web.write(message)?;
        }
        web.flush()?;
        if socket.state.lock().unwrap().is_frozen {
            continue;
        }
        if transport == Transport::JsonRpc && pinged.elapsed() > PING_EVERY {
            pinged = Instant::now();
            web.write(Message::Ping(Default::default()))?;
        }
        tcp.set_nonblocking(true)?;
        let requests = read_all(&mut web);
        tcp.set_nonblocking(false)?;
        for reply in requests?.iter().filter_map(|request| answer(socket, transport, request)) {
            web.write(reply.into())?;
        }
    }
}

fn read_all(web: &mut WebSocket<Box<dyn Duplex>>) -> Result<Vec<String>, Error> {
    let mut texts = Vec::new();
    loop {
        match web.read() {
            Ok(Message::Text(text)) => texts.push(text.to_string()),
            Ok(_) => {}
            Err(Error::Io(error)) if error.kind() == ErrorKind::WouldBlock => return Ok(texts),
            Err(error) => return Err(error),
        }
    }
}

fn answer(socket: &Socket, transport: Transport, text: &str) -> Option<String> {
    // Returns false if it was subscribed to already.
    let obey = |method: &Value, channel: &Value| {
        let (state, channel) =
            (&mut *socket.state.lock().unwrap(), channel.as_str().unwrap_or_default());
        state.dead.remove(channel);
        if method == "subscribe" {
            state.channels.insert(channel.into())
        } else {
            state.channels.remove(channel)
        }
    };
    if transport == Transport::SocketIo {
        let Some(event) = text.strip_prefix("42") else { return (text == "2").then(|| "3".into()) };
        let event: Value = serde_json::from_str(event).ok()?;
        obey(&event[0], &event[1]);
        return None;
    }
    let request: Value = serde_json::from_str(text).ok()?;
    let is_done = obey(&request["method"], &request["params"]["channel"]);
    let (key, value) =
        if is_done { ("result", json!(true)) } else { ("error", json!({"code": -32009})) };
    Some(json!({"jsonrpc": "2.0", "id": request.get("id")?, key: value}).to_string())
}
