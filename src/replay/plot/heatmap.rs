//! Price by time: brightness for resting size, trades on top, gaps marked.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use jiff::tz::TimeZone;
use plotters::coord::Shift;
use plotters::element::BitMapElement;
use plotters::prelude::*;

use super::canvas::{BACKGROUND, BUY, Picture, SELL, figure, style_axes, text};
use super::liquidity::{COLUMNS, Liquidity, ROWS, column_of};
use crate::archive::Archive;
use crate::market::{Span, Taker, Time};
use crate::replay::trades::trades;

/// From no size to the largest.
const RAMP: [[f64; 3]; 5] =
    [[12., 14., 22.], [24., 48., 104.], [40., 110., 190.], [140., 196., 240.], [255., 255., 236.]];
const GAP: RGBColor = RGBColor(150, 140, 120);
/// Trades are added up in squares of this many cells, and the largest sums are drawn.
const TRADE_CELLS: usize = 3;
const TRADES_DRAWN: usize = 400;
const TICK_SECS: [u64; 16] =
    [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400, 604_800];

pub struct Heatmap<'a> {
    product: &'a str,
    span: Span,
    liquidity: Liquidity,
    /// The smallest first.
    blobs: Vec<Blob>,
}

#[derive(Default)]
struct Blob {
    time: Time,
    bought: f64,
    size: f64,
    notional: f64,
}

impl<'a> Heatmap<'a> {
    pub fn read(
        archive: &Archive,
        product: &'a str,
        span: Span,
        progress: &dyn Fn(Time),
    ) -> Result<Self> {
        let liquidity = Liquidity::sample(archive, product, &span, progress)?;
        let mut blobs: BTreeMap<(usize, usize), Blob> = BTreeMap::new();
        trades(archive, product, &span, &mut |trade| {
            let (price, size) = (trade.price.to_f64(), trade.size.to_f64());
            if let Some(row) = liquidity.row_of(price).filter(|_| size > 0.0) {
                let cell = (column_of(&span, trade.received) / TRADE_CELLS, row / TRADE_CELLS);
                let blob = blobs.entry(cell).or_default();
                blob.bought += if trade.taker == Taker::Sell { -size } else { size };
                (blob.time, blob.size, blob.notional) =
                    (trade.received, blob.size + size, blob.notional + size * price);
            }
            Ok(())
        })?;
        let mut blobs: Vec<_> = blobs.into_values().collect();
        blobs.sort_by(|one, other| one.size.total_cmp(&other.size));
        blobs.drain(..blobs.len().saturating_sub(TRADES_DRAWN));
        Ok(Self { product, span, liquidity, blobs })
    }

    pub fn gap_count(&self) -> usize {
        self.liquidity.gaps.len()
    }

    /// The size that gets the brightest colour. A few walls must not darken all the rest.
    fn brightest(&self) -> f64 {
        let mut sizes: Vec<f64> =
            self.liquidity.sizes.iter().copied().filter(|&size| size > 0.0).collect();
        sizes.sort_by(f64::total_cmp);
        sizes.get(sizes.len() * 99 / 100).copied().unwrap_or(1.0)
    }

    fn pixels(&self, (width, height): (usize, usize), brightest: f64) -> Vec<u8> {
        let colour = |size: &f64| {
            let place = (size / brightest).min(1.0).powf(0.6) * (RAMP.len() - 1) as f64;
            let below = (place as usize).min(RAMP.len() - 2);
            let (from, to, share) = (RAMP[below], RAMP[below + 1], place - below as f64);
            [0, 1, 2].map(|channel| (from[channel] + (to[channel] - from[channel]) * share) as u8)
        };
        let cells: Vec<[u8; 3]> = self.liquidity.sizes.iter().map(colour).collect();
        let pixel = |at: usize| {
            cells[at % width * COLUMNS / width * ROWS + ROWS - 1 - at / width * ROWS / height]
        };
        (0..width * height).flat_map(pixel).collect()
    }

    /// Round times of the system's zone, and their format.
    fn ticks(&self, zone: &TimeZone) -> (Vec<i64>, &'static str) {
        let secs = self.span.end.since(self.span.start).as_secs();
        let step = TICK_SECS
            .into_iter()
            .find(|step| secs / step < 10)
            .unwrap_or(secs / 8 / 86_400 * 86_400);
        let format = match step {
            ..60 => "%T",
            60..10_800 => "%R",
            10_800..86_400 => "%m-%d %R",
            _ => "%F",
        };
        let offset =
            Time::from_secs(zone.to_offset(self.span.start.timestamp()).seconds().into()).0;
        let step = Duration::from_secs(step);
        let first = Time(Time(self.span.start.0 + offset).floor(step).0 - offset);
        let ticks = std::iter::successors(Some(first), |&tick| Some(tick + step));
        let ticks =
            ticks.take_while(|&tick| tick < self.span.end).filter(|&tick| tick >= self.span.start);
        (ticks.map(|tick| tick.0).collect(), format)
    }
}

impl Picture for Heatmap<'_> {
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let (zone, Span { start, end }, prices) =
            (TimeZone::system(), self.span.clone(), self.liquidity.prices.clone());
        let ((ticks, format), brightest) = (self.ticks(&zone), self.brightest());
        let mut chart = ChartBuilder::on(area)
            .caption(
                format!("{} from {} to {}", self.product, start.local(), end.local()),
                text(24),
            )
            .margin(20)
            .margin_right(50)
            .x_label_area_size(56)
            .y_label_area_size(120)
            .build_cartesian_2d((start.0..end.0).with_key_points(ticks), prices.clone())?;
        let (width, height) = chart.plotting_area().dim_in_pixel();
        let pixels = self.pixels((width as usize, height as usize), brightest);
        let image =
            BitMapElement::with_owned_buffer((start.0, prices.end), (width, height), pixels);
        chart.draw_series(image.map(|image: BitMapElement<_>| image))?;

        let pixel = (end.0 - start.0) / i64::from(width);
        let mut drawn = 0..0;
        for (gap, reason) in &self.liquidity.gaps {
            // Thousands of gaps can share one pixel.
            if drawn.contains(&gap.start.0) && drawn.contains(&gap.end.0) {
                continue;
            }
            drawn = gap.start.0..gap.end.0.max(gap.start.0 + pixel);
            let corners = [(gap.start.0, prices.end), (drawn.end, prices.start)];
            chart.draw_series([
                Rectangle::new(corners, BACKGROUND.filled()),
                Rectangle::new(corners, GAP.mix(0.4).filled()),
            ])?;
            if gap.end.0 - gap.start.0 > 22 * pixel {
                let style = text(16).transform(FontTransform::Rotate90);
                let place = EmptyElement::at((gap.start.0.midpoint(gap.end.0), prices.end));
                chart.draw_series([place + Text::new(format!("gap: {reason}"), (8, 12), style)])?;
            }
        }
        let largest = self.blobs.last().map_or(1.0, |blob| blob.size);
        chart.draw_series(self.blobs.iter().map(|blob| {
            let colour = if blob.bought >= 0.0 { BUY } else { SELL };
            let radius = 1.5 + 8.0 * (blob.size / largest).sqrt();
            Circle::new((blob.time.0, blob.notional / blob.size), radius, colour.mix(0.8).filled())
        }))?;

        let label = |&nanos: &i64| {
            Time(nanos).timestamp().to_zoned_datetime(zone.clone()).strftime(format).to_string()
        };
        let key = format!(
            "time   (white: {brightest:.2} or more resting; green: buys; red: sells; grey: gap)"
        );
        let mut mesh = chart.configure_mesh();
        style_axes(&mut mesh);
        mesh.disable_mesh().x_desc(key).y_desc("price");
        Ok(mesh.x_label_formatter(&label).y_label_formatter(&|&price| figure(price)).draw()?)
    }
}
