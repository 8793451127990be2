//! The kinds of data that boardd keeps, and one product's share of one.

use std::fmt;
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Dataset {
    Board,
    Executions,
    FullBoard,
    FundingRate,
    Ticker,
    /// Frames and rows that could not be understood.
    Unreadable,
    /// A source from the settings, by its name.
    Declared(Arc<str>),
}

impl Dataset {
    /// Those that come over a link.
    pub const LIVE: [Self; 3] = [Self::Board, Self::Executions, Self::Ticker];
    const OWN: [Self; 6] = [
        Self::Board,
        Self::Executions,
        Self::FullBoard,
        Self::FundingRate,
        Self::Ticker,
        Self::Unreadable,
    ];

    pub fn named(name: &str) -> Self {
        let own = Self::OWN.into_iter().find(|dataset| dataset.name() == name);
        own.unwrap_or_else(|| Self::Declared(name.into()))
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Board => "board",
            Self::Executions => "executions",
            Self::FullBoard => "full_board",
            Self::FundingRate => "funding_rate",
            Self::Ticker => "ticker",
            Self::Unreadable => "unreadable",
            Self::Declared(name) => name,
        }
    }

    pub fn is_live(&self) -> bool {
        Self::LIVE.contains(self)
    }

    /// Whether only a recording can cover it. Its messages have no ids, and are lined up by value.
    pub fn is_spliced(&self) -> bool {
        matches!(self, Self::Board | Self::Ticker)
    }
}

impl fmt::Display for Dataset {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(self.name())
    }
}

impl serde::Serialize for Dataset {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

/// One dataset of one product.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stream {
    pub dataset: Dataset,
    /// `None` for what is about several products, or none.
    product: Option<Arc<str>>,
}

impl Stream {
    /// Stands for the product of a stream that has none, in the archive and in print.
    const NO_PRODUCT: &str = "*";

    pub fn new(dataset: Dataset, product: impl fmt::Display) -> Self {
        Self { dataset, product: Some(product.to_string().into()) }
    }

    pub fn without_product(dataset: Dataset) -> Self {
        Self { dataset, product: None }
    }

    /// The reverse of `names`.
    pub fn named(dataset: &str, product: &str) -> Self {
        let product = (product != Self::NO_PRODUCT).then(|| product.into());
        Self { dataset: Dataset::named(dataset), product }
    }

    pub fn product(&self) -> Option<&str> {
        self.product.as_deref()
    }

    /// The dataset and the product, as text.
    pub fn names(&self) -> (&str, &str) {
        (self.dataset.name(), self.product().unwrap_or(Self::NO_PRODUCT))
    }
}

impl fmt::Display for Stream {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (dataset, product) = self.names();
        write!(formatter, "{product} {dataset}")
    }
}
