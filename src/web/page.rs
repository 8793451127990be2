//! The page's files, which are inside the binary.

use hyper::body::Bytes;

use super::reply::{self, Response};

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "chart.js",
    "colours.js",
    "controls.js",
    "dom.js",
    "draw-axes.js",
    "draw-book.js",
    "draw-trades.js",
    "english.js",
    "gestures.js",
    "grid.js",
    "health.js",
    "icon.svg",
    "index.html",
    "japanese.js",
    "ladder.js",
    "loader.js",
    "main.js",
    "moves.js",
    "notice.js",
    "numbers.js",
    "plane.js",
    "player.js",
    "readout.js",
    "recorder.js",
    "server.js",
    "style.css",
    "times.js",
    "view.js",
    "words.js",
];

pub fn file(name: &str) -> Option<Response> {
    let name = if name.is_empty() { "index.html" } else { name };
    let (_, text) = FILES.iter().find(|(known, _)| *known == name)?;
    let media_type = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    Some(reply::whole(media_type, Bytes::from_static(text.as_bytes())))
}
