//! From a kind and a product as they were typed, to what an export reads.

use anyhow::{Result, ensure};

use super::subject::Subject;
use crate::archive::Archive;
use crate::market::{Span, Stream, Time, hull};

pub const USUAL_DEPTH: u16 = 25;
pub const MOST_DEPTH: u16 = 1000;

pub struct Selection {
    pub subject: Subject,
    /// `None` for every symbol of a source, and for unreadable frames.
    pub product: Option<String>,
    pub streams: Vec<Stream>,
    /// From the first to the last of their data.
    pub extent: Span,
}

impl Selection {
    pub fn find(archive: &Archive, kind: &str, product: &str, depth: u16) -> Result<Self> {
        let subject = Subject::named(kind, depth.into());
        let mut streams: Vec<Stream> =
            archive.streams()?.into_iter().filter(|stream| subject.reads(stream)).collect();
        ensure!(
            !(matches!(subject, Subject::Rows(_)) && streams.is_empty()),
            "the archive has no `{kind}`: export book, snapshots, trades, raw, or a dataset that `boardd gaps` lists"
        );
        let product = match (&subject, product) {
            (Subject::Unreadable, _) | (Subject::Rows(_), "all") => None,
            // A product may be recorded, and not have traded.
            (Subject::Trades, typed) => {
                Some(archive.find_product(typed, "trades", |stream| stream.dataset.is_live())?)
            }
            (_, typed) => Some(archive.find_product(typed, kind, |stream| subject.reads(stream))?),
        };
        streams.retain(|stream| product.is_none() || stream.product() == product.as_deref());
        let mut extent = None;
        for stream in &streams {
            if let Some(own) = archive.extent(stream)? {
                extent = Some(hull(extent, own));
            }
        }
        Ok(Self { subject, product, streams, extent: extent.unwrap_or_default() })
    }

    /// The future is no gap.
    pub fn up_to_now(&self, span: Span) -> Span {
        span.start..span.end.min(Time::now().max(self.extent.end)).max(span.start)
    }
}
