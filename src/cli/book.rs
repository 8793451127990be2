//! `boardd book`

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use console::{Term, style};

use super::setup::Setup;
use super::terminal::say;
use super::times;
use crate::archive::Archive;
use crate::config::parse_instant;
use crate::market::{Book, Decimal, Level, Side, Time};
use crate::replay::{BookJson, latest_book, shown_book};

const LADDER_DEPTH: usize = 10;
const BAR_CELLS: f64 = 30.0;
const REFRESH: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(after_help = times::HELP)]
pub struct Arguments {
    /// Such as FX_BTC_JPY
    product: String,
    /// The instant [default: now]
    #[arg(long, value_name = "TIME", value_parser = parse_instant, allow_hyphen_values = true)]
    at: Option<Time>,
    /// Levels a side [default: 10, and all with --json]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Print one JSON object; with --watch, one a line
    #[arg(long)]
    json: bool,
    /// Follow the book as it is recorded, about once a second
    #[arg(long, conflicts_with = "at")]
    watch: bool,
}

pub fn run(arguments: &Arguments, setup: &Setup) -> Result<()> {
    let archive = Archive::read(&setup.directory)?;
    let product = archive.find_board(&arguments.product)?;
    if arguments.watch {
        return watch(arguments, archive, &product);
    }
    let (time, book) = shown_book(&archive, &product, arguments.at)?;
    say(arguments.render(&product, time, &book)?)
}

fn watch(arguments: &Arguments, mut archive: Archive, product: &str) -> Result<()> {
    let (terminal, mut shown) = (Term::stdout(), None);
    loop {
        if !archive.is_current() {
            archive = Archive::read(archive.directory()).unwrap_or(archive);
        }
        let latest = latest_book(&archive, product, archive.true_now()?);
        let state = Some(latest.as_ref().ok().map(|(time, _)| *time));
        if std::mem::replace(&mut shown, state) != state {
            let text = match latest {
                Ok((time, book)) => arguments.render(product, time, &book)?,
                Err(error) if arguments.json => {
                    serde_json::json!({"product": product, "error": error.to_string()}).to_string()
                }
                Err(error) => style(error).red().to_string(),
            };
            if terminal.is_term() && !arguments.json {
                terminal.clear_screen()?;
            }
            say(text)?;
        }
        std::thread::sleep(REFRESH);
    }
}

impl Arguments {
    fn render(&self, product: &str, time: Time, book: &Book) -> Result<String> {
        let depth = self.depth.map(|depth| depth as usize);
        if self.json {
            return Ok(serde_json::to_string(&BookJson::new(product, time, book, depth))?);
        }
        ladder(
            product,
            time,
            book,
            Side::BOTH.map(|side| book.top(side, depth.unwrap_or(LADDER_DEPTH))),
        )
    }
}

fn ladder(product: &str, time: Time, book: &Book, sides: [&[Level]; 2]) -> Result<String> {
    let total = |levels: &[Level]| levels.iter().map(|level| level.size.to_f64()).sum::<f64>();
    let most = total(sides[0]).max(total(sides[1]));
    let places = |number: fn(&Level) -> Decimal| {
        sides.iter().copied().flatten().map(|level| number(level).places()).max()
    };
    let (price_places, size_places) =
        (places(|level| level.price).unwrap_or(0), places(|level| level.size).unwrap_or(0));
    let [bids, mut asks] = Side::BOTH.map(|side| {
        let (mut rows, mut sum, mut cut) = (Vec::new(), 0.0, book.cut(side));
        for Level { price, size } in sides[side as usize] {
            if cut.take_if(|cut| side.rank(*price) > side.rank(*cut)).is_some() {
                rows.push(
                    style(format!(
                        "{:>16}  beyond the snapshot's reach: levels are incomplete",
                        "···"
                    ))
                    .dim(),
                );
            }
            sum += size.to_f64();
            let bar = "█".repeat((sum / most * BAR_CELLS).ceil() as usize);
            let (price, size) = (price.to_f64(), size.to_f64());
            let row = style(format!(
                "{price:>16.price_places$} {size:>16.size_places$} {sum:>16.size_places$}  {bar}"
            ));
            rows.push(if side == Side::Bid { row.green() } else { row.red() });
        }
        rows
    });
    let mut text = format!(
        "{} at {}\n{:>16} {:>16} {:>16}",
        style(product).bold(),
        time.local_exact(),
        "price",
        "size",
        "total"
    );
    asks.reverse();
    asks.iter().try_for_each(|row| write!(text, "\n{row}"))?;
    if let (Some(bid), Some(ask), Some(mid)) =
        (book.best(Side::Bid), book.best(Side::Ask), book.mid())
    {
        let spread = ask.price.to_f64() - bid.price.to_f64();
        let crossed = if spread <= 0.0 { ", crossed" } else { "" };
        write!(
            text,
            "\n{:>16}  {spread:.price_places$} ({:.1} bp{crossed})",
            "spread",
            spread / mid * 1e4
        )?;
    }
    bids.iter().try_for_each(|row| write!(text, "\n{row}"))?;
    Ok(text)
}
