//! One thing that is wrong, or needs attention.

use serde::{Deserialize, Serialize};

/// What a finding is about. Its words change as it lasts, and its topic does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Stopped,
    Crashed,
    /// The archive is not being written.
    Writing,
    Feed,
    Products,
    Influx,
    Damage,
    DiskLow,
    DiskFilling,
    ExpiringExecutions,
    /// A warning that wakes nobody.
    Remark,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub topic: Topic,
    /// It says what to do.
    pub text: String,
}

impl Topic {
    /// Whether it makes boardd unhealthy. The others are warnings.
    pub fn is_problem(self) -> bool {
        !matches!(self, Self::DiskFilling | Self::ExpiringExecutions | Self::Remark)
    }

    pub fn found(self, text: impl Into<String>) -> Finding {
        Finding { topic: self, text: text.into() }
    }
}
