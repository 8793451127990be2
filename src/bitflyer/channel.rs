//! The realtime channels and their names.

use crate::market::{Dataset, Kind, Product};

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

    /// The channels and product codes that a frame names, for when it cannot be read as JSON.
    pub fn named_in(frame: &[u8]) -> impl Iterator<Item = (Self, &str)> {
        memchr::memmem::find_iter(frame, "lightning_").filter_map(|at| {
            let is_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
            let length = frame[at..].iter().take(80).take_while(is_name).count();
            Self::split(str::from_utf8(&frame[at..at + length]).ok()?)
        })
    }

    pub fn dataset(self) -> Dataset {
        match self {
            Self::Snapshots | Self::Diffs => Dataset::Board,
            Self::Executions => Dataset::Executions,
            Self::Ticker => Dataset::Ticker,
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
