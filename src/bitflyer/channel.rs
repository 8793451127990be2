//! The realtime channels and their names.

use super::Kind;
use crate::market::Product;

/// What a user can choose to record. Each is one dataset of the archive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Feed {
    Board,
    Executions,
    Ticker,
}

impl Feed {
    pub const ALL: [Self; 3] = [Self::Board, Self::Executions, Self::Ticker];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Board => "board",
            Self::Executions => "executions",
            Self::Ticker => "ticker",
        }
    }

    pub fn channels(self) -> &'static [Channel] {
        match self {
            Self::Board => &[Channel::Snapshots, Channel::Diffs],
            Self::Executions => &[Channel::Executions],
            Self::Ticker => &[Channel::Ticker],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    Snapshots,
    Diffs,
    Executions,
    Ticker,
}

impl Channel {
    /// Snapshots come before diffs, whose prefix is a prefix of theirs.
    pub const ALL: [Self; 4] = [Self::Snapshots, Self::Diffs, Self::Executions, Self::Ticker];

    pub fn prefix(self) -> &'static str {
        match self {
            Self::Snapshots => "lightning_board_snapshot_",
            Self::Diffs => "lightning_board_",
            Self::Executions => "lightning_executions_",
            Self::Ticker => "lightning_ticker_",
        }
    }

    pub fn name(self, product: &Product) -> String {
        format!("{}{product}", self.prefix())
    }

    /// The channel and the product code in a name.
    pub fn split(name: &str) -> Option<(Self, &str)> {
        Self::ALL
            .into_iter()
            .find_map(|channel| Some((channel, name.strip_prefix(channel.prefix())?)))
    }

    /// The product codes whose board a frame names, for when it cannot be read as JSON.
    pub fn boards_named(frame: &[u8]) -> impl Iterator<Item = &str> {
        memchr::memmem::find_iter(frame, Self::Diffs.prefix()).filter_map(|at| {
            let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let length = frame[at..].iter().take(80).take_while(is_name).count();
            Some(Self::split(str::from_utf8(&frame[at..at + length]).ok()?)?.1)
        })
    }

    pub fn feed(self) -> Feed {
        match self {
            Self::Snapshots | Self::Diffs => Feed::Board,
            Self::Executions => Feed::Executions,
            Self::Ticker => Feed::Ticker,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Snapshots => Kind::Snapshot,
            Self::Diffs => Kind::Diff,
            Self::Executions => Kind::Executions,
            Self::Ticker => Kind::Ticker,
        }
    }
}
