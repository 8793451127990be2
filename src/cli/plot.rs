//! `boardd plot`

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::setup::Setup;
use super::terminal::{progress_bar, say};
use super::times::Range;
use crate::archive::Archive;
use crate::config::parse_instant;
use crate::market::{Dataset, Stream, Time, count};
use crate::replay::book_at;
use crate::replay::chart::price_range;
use crate::replay::plot::{Depth, Heatmap, ImageType};

const USUAL_LENGTH: Duration = Duration::from_hours(24);

#[derive(Clone, Copy, clap::ValueEnum)]
enum Chart {
    /// Resting size by price and time, with trades; by default the last recorded day
    Heatmap,
    /// The cumulative size of one book; by default the last recorded one
    Depth,
}

#[derive(clap::Args)]
pub struct Arguments {
    kind: Chart,
    /// Such as FX_BTC_JPY
    product: String,
    #[command(flatten)]
    range: Range,
    /// The instant of a depth chart
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true, conflicts_with_all = ["from", "to"])]
    at: Option<Time>,
    /// The lowest price of a heatmap [default: the prices that the market moved through]
    #[arg(long, value_name = "PRICE", requires = "high")]
    low: Option<f64>,
    /// The highest price of a heatmap
    #[arg(long, value_name = "PRICE", requires = "low")]
    high: Option<f64>,
    /// A .png or .svg file
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let (format, path) = (ImageType::of(&arguments.output)?, &*arguments.output);
    let archive = Archive::read(&setup.directory)?;
    setup.directory.refuse_as_output(path)?;
    let product = &archive.find_board(&arguments.product)?;
    let stream = Stream::new(Dataset::Board, product);
    let extent = archive.extent(&stream)?.unwrap_or_default();
    let end = arguments.range.to.unwrap_or(extent.end);
    let span = arguments.range.or(&((end - USUAL_LENGTH).max(extent.start)..end))?;
    let unknown = || format!("the book of {product} is not known in that time: see `boardd gaps`");
    match arguments.kind {
        Chart::Heatmap => {
            ensure!(arguments.at.is_none(), "a heatmap takes --from and --to, not --at");
            ensure!(span.end.since(span.start) >= Duration::from_millis(1), unknown());
            let prices = arguments.low.zip(arguments.high).map(price_range).transpose()?;
            let bar = progress_bar("plotting", None);
            let heatmap = Heatmap::read(&archive, product, span, prices, &|| bar.tick())?;
            drop(bar);
            format.save(&heatmap, path)?;
            say(format_args!(
                "wrote {}, which shows {}",
                path.display(),
                count(heatmap.gap_count() as u64, "gap")
            ))
        }
        Chart::Depth => {
            ensure!(arguments.low.is_none(), "only a heatmap takes --low and --high");
            let timeline = archive.timeline(&stream, &span, Time::now())?;
            let last = timeline.covered().next_back().map(|(covered, _)| covered.end.just_before());
            let time = arguments.at.or(last).with_context(unknown)?;
            format.save(&Depth { product, time, book: book_at(&archive, product, time)? }, path)?;
            say(format_args!("wrote {}, the book at {}", path.display(), time.local_exact()))
        }
    }
}
