//! Why a segment ended, or why a time is not covered.

use super::stored_by_name;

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
    Unreadable,
    Overflow,
    DiskFull,
    Damaged,
    CaptureBreak,
    Pruned,
    NotFetched,
    Expired,
}
stored_by_name!(Reason);

impl Reason {
    pub fn cause(self) -> &'static str {
        match self {
            Self::NotRecorded => "nothing was recorded yet",
            Self::Stopped => "boardd was stopped",
            Self::Crashed => "boardd was killed, or the power failed",
            Self::Disconnected => "no link was connected",
            Self::Silent => "the exchange sent nothing",
            Self::Maintenance => "bitFlyer was closed for maintenance",
            Self::LinkChanged => "the standby had no snapshot yet",
            Self::ClockStep => "the clock was set",
            Self::Unreadable => "a frame could not be read",
            Self::Overflow => "the archive could not keep up",
            Self::DiskFull => "the disk was full",
            Self::Damaged => "the archive is damaged there",
            Self::CaptureBreak => "an imported capture breaks off",
            Self::Pruned => "it was pruned",
            Self::NotFetched => "it has not been fetched",
            Self::Expired => "the source no longer has it",
        }
    }
}
