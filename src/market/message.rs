//! One message, in the form in which it is queued and archived.

use std::borrow::Cow;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;

use super::book::Board;
use super::packed;
use super::time::Time;

/// The discriminants are stored in the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Snapshot = 0,
    Diff = 1,
    Executions = 2,
    Ticker = 3,
    /// A REST reply.
    Reply = 4,
    /// A frame that could not be understood.
    Unreadable = 5,
}

impl Kind {
    pub const ALL: [Self; 6] =
        [Self::Snapshot, Self::Diff, Self::Executions, Self::Ticker, Self::Reply, Self::Unreadable];

    /// Whether it gives the whole state without earlier messages.
    pub fn stands_alone(self) -> bool {
        matches!(self, Self::Snapshot | Self::Ticker)
    }
}

/// The two ways in which servers are known to spell a board's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// `5867768.0`, `0.00000001`
    Exchange,
    /// `5867768`, `1e-8`
    Node,
}

/// How to get the frame back, byte for byte.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Spelling<'a> {
    /// The usual envelope around the body, whose packed values are written in this style.
    Usual(Style),
    Verbatim(Cow<'a, [u8]>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message<'a> {
    pub kind: Kind,
    /// Packed values for a snapshot or a diff, and otherwise the source's own text.
    pub body: Cow<'a, [u8]>,
    pub spelling: Spelling<'a>,
}

pub type Shared = Arc<Message<'static>>;

impl<'a> Message<'a> {
    /// With nothing unusual about its spelling.
    pub fn plain(kind: Kind, body: impl Into<Cow<'a, [u8]>>) -> Self {
        Self { kind, body: body.into(), spelling: Spelling::Usual(Style::Exchange) }
    }

    pub fn borrowed(&self) -> Message<'_> {
        let spelling = match &self.spelling {
            Spelling::Usual(style) => Spelling::Usual(*style),
            Spelling::Verbatim(frame) => Spelling::Verbatim(Cow::Borrowed(frame)),
        };
        Message { kind: self.kind, body: Cow::Borrowed(&self.body), spelling }
    }

    pub fn to_shared(&self) -> Shared {
        let spelling = match &self.spelling {
            Spelling::Usual(style) => Spelling::Usual(*style),
            Spelling::Verbatim(frame) => Spelling::Verbatim(frame.to_vec().into()),
        };
        Arc::new(Message { kind: self.kind, body: self.body.to_vec().into(), spelling })
    }

    pub fn bytes(&self) -> usize {
        match &self.spelling {
            Spelling::Usual(_) => self.body.len(),
            Spelling::Verbatim(frame) => self.body.len() + frame.len(),
        }
    }

    /// Like `value`, beside a recording that keeps no mid price. It tells fewer messages apart.
    pub fn value_without_mid(&self) -> u64 {
        match self.is_board().then(|| packed::levels(&self.body)).flatten() {
            Some(levels) => {
                BuildHasherDefault::<DefaultHasher>::default().hash_one((self.kind, levels))
            }
            None => self.value(),
        }
    }

    pub fn lacks_mid(&self) -> bool {
        self.is_board() && !packed::has_mid(&self.body)
    }

    fn is_board(&self) -> bool {
        matches!(self.kind, Kind::Snapshot | Kind::Diff)
    }

    /// Whether it only moves the mid price. A recorder of levels keeps no trace of it.
    pub fn is_empty_diff(&self) -> bool {
        self.kind == Kind::Diff && packed::levels(&self.body).is_none()
    }

    /// Fills `board` from a snapshot or a diff.
    pub fn unpack(&self, board: &mut Board) -> Result<()> {
        packed::unpack(&self.body, board).context("a board message in the archive is malformed")
    }

    /// Equal for two recordings' copies of one message, however each spells it.
    pub fn value(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.kind.hash(&mut hasher);
        match self.kind {
            Kind::Ticker => {
                let ticker = Ticker::parse(&self.body).unwrap_or_default();
                (ticker.tick_id.map(f64::to_bits), ticker.timestamp.map(RawValue::get))
                    .hash(&mut hasher);
            }
            _ => self.body.hash(&mut hasher),
        }
        hasher.finish()
    }
}

/// What recording needs from a ticker. Its other fields are passed on unread.
#[derive(Debug, Default, serde::Deserialize)]
pub struct Ticker<'a> {
    pub ltp: Option<f64>,
    tick_id: Option<f64>,
    #[serde(borrow)]
    timestamp: Option<&'a RawValue>,
}

impl<'a> Ticker<'a> {
    pub fn parse(json: &'a [u8]) -> Result<Self> {
        ensure!(json.trim_ascii_start().starts_with(b"{"), "a ticker is not an object");
        Ok(serde_json::from_slice(json)?)
    }

    /// When the exchange says that it was made.
    pub fn time(&self) -> Option<Time> {
        serde_json::from_str(self.timestamp?.get()).ok()
    }
}
