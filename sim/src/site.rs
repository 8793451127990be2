//! A running `boardd serve`, and a client for it.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::Value;
use ureq::http::{HeaderMap, Request};

use crate::{Process, Recorder, wait_for};

pub struct Site {
    pub process: Process,
    /// Such as `127.0.0.1:8420`.
    pub address: String,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Recorder {
    /// Starts `boardd serve` on a free port of loopback.
    pub fn serve(&self) -> Site {
        let path = self.path("serve.log");
        let mut command = self.command(&["serve", "--listen", "127.0.0.1:0"]);
        let process = Process::spawn(command.stderr(File::create(&path).unwrap()));
        let address = || {
            let log = std::fs::read_to_string(&path).unwrap();
            Some(log.split_once("http://")?.1.split_once('\n')?.0.to_owned())
        };
        wait_for("`serve` to listen", || address().is_some());
        Site { process, address: address().unwrap() }
    }
}

impl Site {
    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.ask("GET", path, &[])
    }

    pub fn ask(&self, method: &str, path: &str, headers: &[(&str, &str)]) -> Reply {
        let request = Request::builder().method(method).uri(self.url(path));
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let agent = ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build();
        let (head, body) = agent.new_agent().run(request.body(()).unwrap()).unwrap().into_parts();
        let mut reply =
            Reply { status: head.status.as_u16(), headers: head.headers, body: Vec::new() };
        body.into_reader().read_to_end(&mut reply.body).unwrap();
        reply
    }

    /// Asks, and leaves the answer unread.
    pub fn stall(&self, path: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).unwrap();
        write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        socket
    }
}

impl Reply {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into()
    }

    /// The first line of a success.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(self.body.split(|&byte| byte == b'\n').next().unwrap()).unwrap()
    }
}
