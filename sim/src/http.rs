//! A small HTTP server on loopback, with a thread for each connection.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub type Tls = Option<Arc<rustls::ServerConfig>>;

pub trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

/// A connection, and the socket under it.
pub type Connection = (Box<dyn Duplex>, TcpStream);

pub struct Request {
    /// With its query.
    pub target: String,
    pub path: String,
    pub query: HashMap<String, String>,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    /// Unpacked, if it came as gzip.
    pub body: Vec<u8>,
}

impl Request {
    /// What a form's `q` holds.
    pub fn statements(&self) -> String {
        let encoded = self.body.strip_prefix(b"q=").unwrap_or_default();
        percent_encoding::percent_decode(encoded).decode_utf8_lossy().into()
    }
}

pub enum Response {
    Plain {
        status: u16,
        headers: Vec<(&'static str, String)>,
        body: String,
    },
    /// Takes the connection over.
    Upgrade(Box<dyn FnOnce(Connection)>),
    /// Closes the connection without a word.
    Nothing,
}

impl Response {
    pub fn new(status: u16, body: impl ToString) -> Self {
        Self::Plain { status, headers: Vec::new(), body: body.to_string() }
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        if let Self::Plain { headers, .. } = &mut self {
            headers.push((name, value.to_string()));
        }
        self
    }
}

pub struct Server {
    pub port: u16,
    is_secure: bool,
    is_stopped: Arc<AtomicBool>,
}

impl Server {
    /// Port 0 takes a free one.
    pub fn start(
        port: u16,
        tls: Tls,
        answer: impl Fn(Request) -> Response + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let server = Self {
            port: listener.local_addr().unwrap().port(),
            is_secure: tls.is_some(),
            is_stopped: Arc::default(),
        };
        let (answer, is_stopped) = (Arc::new(answer), server.is_stopped.clone());
        std::thread::spawn(move || {
            for socket in
                listener.incoming().flatten().take_while(|_| !is_stopped.load(Ordering::Relaxed))
            {
                let (answer, tls) = (answer.clone(), tls.clone());
                std::thread::spawn(move || converse(socket, tls, &*answer));
            }
        });
        server
    }

    /// `scheme` is `http` or `ws`.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}{}://127.0.0.1:{}", if self.is_secure { "s" } else { "" }, self.port)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.is_stopped.store(true, Ordering::Relaxed);
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

pub fn date(nanos: i64) -> String {
    crate::timestamp(nanos).strftime("%a, %d %b %Y %T GMT").to_string()
}

fn converse(socket: TcpStream, tls: Tls, answer: &dyn Fn(Request) -> Response) -> io::Result<()> {
    socket.set_nodelay(true)?;
    let stream: Box<dyn Duplex> = match tls {
        Some(tls) => Box::new(rustls::StreamOwned::new(
            rustls::ServerConnection::new(tls).unwrap(),
            socket.try_clone()?,
        )),
        None => Box::new(socket.try_clone()?),
    };
    let mut stream = BufReader::new(stream);
    loop {
        match answer(read_request(&mut stream)?) {
            Response::Plain { status, headers, body } => {
                let headers: String =
                    headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let text = format!(
                    "HTTP/1.1 {status} -\r\n{headers}Content-Length: {}\r\n\r\n{body}",
                    body.len()
                );
                stream.get_mut().write_all(text.as_bytes())?;
                stream.get_mut().flush()?;
            }
            Response::Upgrade(take_over) => {
                take_over((stream.into_inner(), socket));
                return Ok(());
            }
            Response::Nothing => return Ok(()),
        }
    }
}

fn read_request(stream: &mut impl BufRead) -> io::Result<Request> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if stream.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 32];
    let mut parsed = httparse::Request::new(&mut slots);
    parsed.parse(&head).map_err(io::Error::other)?;
    let header = |header: &httparse::Header| {
        (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into())
    };
    let headers: HashMap<String, String> = parsed.headers.iter().map(header).collect();
    let mut body =
        vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    stream.read_exact(&mut body)?;
    if headers.contains_key("content-encoding") {
        flate2::read::GzDecoder::new(&std::mem::take(&mut body)[..]).read_to_end(&mut body)?;
    }
    let target = parsed.path.unwrap_or_default();
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let decode = |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
    let query = query
        .split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(key, value)| (decode(key), decode(value)));
    Ok(Request { target: target.into(), path: path.into(), query: query.collect(), headers, body })
}
