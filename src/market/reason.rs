//! Why a segment ended, or why a time is not covered.

use std::fmt;

use super::time::Span;

pub type Gap = (Span, Reason);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    NotRecorded,
    Stopped,
    Crashed,
    Disconnected,
    Silent,
    Maintenance,
    LinkChanged,
    ClockStep,
    WrongClock,
    Unreadable,
    Overflow,
    DiskFull,
    Damaged,
    CaptureBreak,
    Pruned,
    NotFetched,
    Expired,
    Unconfirmed,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}

impl Reason {
    pub fn cause(self) -> &'static str {
        match self {
            Self::NotRecorded => "nothing was recorded yet",
            Self::Stopped => "boardd was stopped",
            Self::Crashed => "boardd was killed, or the power failed",
            Self::Disconnected => "no link was connected",
            Self::Silent => "messages stopped coming",
            Self::Maintenance => "bitFlyer was closed for maintenance",
            Self::LinkChanged => "the next link could not be lined up",
            Self::ClockStep => "the clock was set",
            Self::WrongClock => "it was filed by a clock that proved wrong",
            Self::Unreadable => "a message could not be read",
            Self::Overflow => "the archive could not keep up",
            Self::DiskFull => "the disk was full",
            Self::Damaged => "the archive is damaged there",
            Self::CaptureBreak => "an imported capture breaks off",
            Self::Pruned => "it was pruned",
            Self::NotFetched => "it has not been fetched",
            Self::Expired => "the source no longer has it",
            Self::Unconfirmed => "imported executions are held, but REST has not confirmed them",
        }
    }
}
