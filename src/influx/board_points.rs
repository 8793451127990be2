//! A board message's points: one for each level, a `quote` and a `depth`.

use std::fmt::NumBuffer;
use std::time::Duration;

use anyhow::Result;

use super::line::Line;
use crate::archive::Entry;
use crate::bitflyer::Channel;
use crate::market::{Book, Decimal, Kind, Level, Side, Time};
use crate::replay::Follower;

/// Levels beyond this share tags with earlier ones, and differ by nanoseconds.
const UNIQ_VALUES: usize = 512;
const BANDS_BP: [u32; 8] = [5, 10, 20, 50, 100, 200, 500, 1000];

/// After an error neither `out` nor `follower` is fit for use.
pub fn write(
    product: &str,
    entry: &Entry,
    has_levels: bool,
    follower: &mut Follower,
    out: &mut Vec<u8>,
) -> Result<()> {
    let top =
        |follower: &Follower| follower.book().map(|book| Side::BOTH.map(|side| book.best(side)));
    let top_before = top(follower);
    follower.apply(&entry.message)?;
    let Some(stamp) = entry.stamp else { return Ok(()) };
    let is_snapshot = entry.message.kind == Kind::Snapshot;
    let sides = Side::BOTH.into_iter().zip([&mut follower.board.bids, &mut follower.board.asks]);
    for (side, levels) in sides.filter(|_| has_levels) {
        if is_snapshot {
            levels.retain(|level| !level.size.is_zero());
            levels.sort_by_key(|level| side.rank(level.price));
        }
        let kind = if is_snapshot { "snapshot" } else { "diff" };
        let series = [
            Channel::Diffs.prefix(),
            product,
            ",bid_or_ask=",
            side.name(),
            ",type=",
            kind,
            ",uniq=",
        ];
        write_levels(&series, levels, stamp, out);
    }
    let Some(book) = follower.book() else { return Ok(()) };
    if is_snapshot || top(follower) != top_before {
        write_quote(product, book, stamp, out);
    }
    if is_snapshot {
        write_depth(product, book, stamp, out);
    }
    Ok(())
}

/// Nearly all of the output comes from this loop, so it goes without `Line`.
fn write_levels(series: &[&str], levels: &[Level], stamp: Time, out: &mut Vec<u8>) {
    if levels.is_empty() {
        return;
    }
    let series = series.concat();
    for (round, levels) in levels.chunks(UNIQ_VALUES).enumerate() {
        let mut digits = NumBuffer::new();
        let time = (stamp + Duration::from_nanos(round as u64)).0.format_into(&mut digits);
        for (uniq, level) in levels.iter().enumerate() {
            out.extend_from_slice(series.as_bytes());
            out.extend_from_slice((uniq as u16).format_into(&mut NumBuffer::new()).as_bytes());
            out.extend_from_slice(b" price=");
            level.price.write(out);
            out.extend_from_slice(b",size=");
            level.size.write(out);
            out.push(b' ');
            out.extend_from_slice(time.as_bytes());
            out.push(b'\n');
        }
    }
}

fn write_quote(product: &str, book: &Book, stamp: Time, out: &mut Vec<u8>) {
    let mut line = Line::new(out, &["quote,product=", product]);
    for (side, size_key) in [(Side::Bid, "bid_size"), (Side::Ask, "ask_size")] {
        if let Some(best) = book.best(side) {
            line.decimal(side.name(), best.price);
            line.decimal(size_key, best.size);
        }
    }
    if let (Some(bid), Some(ask), Some(mid)) =
        (book.best(Side::Bid), book.best(Side::Ask), book.mid())
    {
        let spread = (ask.price.units() as i64 - bid.price.units() as i64) as f64
            / Decimal::UNITS_IN_ONE as f64;
        line.float("mid", mid);
        line.float("spread", spread);
        line.float("spread_bp", basis_points(spread, mid));
    }
    line.at(stamp);
}

fn write_depth(product: &str, book: &Book, stamp: Time, out: &mut Vec<u8>) {
    let mut line = Line::new(out, &["depth,product=", product]);
    line.integer("snapshot_ms", stamp.millis());
    if let (Some(bid), Some(ask), Some(mid)) =
        (book.best(Side::Bid), book.best(Side::Ask), book.mid())
    {
        line.float("mid", mid);
        let twice_mid = i128::from(bid.price.units()) + i128::from(ask.price.units());
        for side in Side::BOTH {
            write_bands(book, side, twice_mid, &mut line);
        }
    }
    line.at(stamp);
}

/// In integers, so that a level exactly on a band's edge is always inside it.
fn write_bands(book: &Book, side: Side, twice_mid: i128, line: &mut Line) {
    let outwards = if side == Side::Bid { -1 } else { 1 };
    let distance = |price: Decimal| outwards * (2 * i128::from(price.units()) - twice_mid);
    let levels = book.side(side);
    let reach = levels.last().map_or(0, |last| distance(last.price));
    line.float(&format!("{}_reach_bp", side.name()), basis_points(reach as f64, twice_mid as f64));
    let (mut levels, mut units) = (levels.iter().peekable(), 0u128);
    for band in BANDS_BP {
        let edge = twice_mid * i128::from(band);
        if book.cut(side).is_some() && edge > reach * 10_000 {
            break;
        }
        while let Some(level) = levels.next_if(|level| distance(level.price) * 10_000 <= edge) {
            units += u128::from(level.size.units());
        }
        line.float(
            &format!("{}_{band}bp", side.name()),
            units as f64 / Decimal::UNITS_IN_ONE as f64,
        );
    }
}

fn basis_points(part: f64, whole: f64) -> f64 {
    (part / whole * 1e8).round() / 1e4
}
