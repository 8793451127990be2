//! The cumulative size on each side of one book.

use anyhow::{Context, Result};
use plotters::coord::Shift;
use plotters::prelude::*;

use super::canvas::{BUY, INK, Picture, SELL, figure, style_axes, text};
use crate::market::{Book, Side, Time};

/// A thin book has stray orders at any price, which would squeeze the rest into a line.
const FARTHEST: f64 = 0.1;

pub struct Depth<'a> {
    pub product: &'a str,
    pub time: Time,
    pub book: Book,
}

impl Depth<'_> {
    /// How far from `centre` both sides are whole.
    fn reach(&self, centre: f64) -> f64 {
        let distance = |price: crate::market::Decimal| (price.to_f64() - centre).abs();
        let farthest =
            self.book.levels().map(|(_, level)| distance(level.price)).fold(0.0, f64::max);
        let cuts = Side::BOTH.into_iter().filter_map(|side| self.book.cut(side)).map(distance);
        let best = Side::BOTH.into_iter().filter_map(|side| self.book.best(side));
        let least = best.map(|best| 2.0 * distance(best.price)).fold(centre * 1e-4, f64::max);
        cuts.fold((1.05 * farthest).min(centre * FARTHEST), f64::min).max(least)
    }

    /// The corners of a side's staircase, from the best price outwards.
    fn steps(&self, side: Side, centre: f64, reach: f64) -> Vec<(f64, f64)> {
        let (mut corners, mut total) = (Vec::new(), 0.0);
        let near = self
            .book
            .side(side)
            .iter()
            .take_while(|level| (level.price.to_f64() - centre).abs() <= reach);
        for level in near {
            corners.push((level.price.to_f64(), total));
            total += level.size.to_f64();
            corners.push((level.price.to_f64(), total));
        }
        corners.push((if side == Side::Bid { centre - reach } else { centre + reach }, total));
        corners
    }
}

impl Picture for Depth<'_> {
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let any_price = self.book.levels().next().map(|(_, level)| level.price.to_f64());
        let centre = self.book.mid().or(any_price).context("the book is empty at that time")?;
        let reach = self.reach(centre);
        let sides = Side::BOTH.map(|side| self.steps(side, centre, reach));
        let most = sides.iter().flatten().map(|&(_, total)| total).fold(1e-8, f64::max);
        let mut chart = ChartBuilder::on(area)
            .caption(format!("{} depth at {}", self.product, self.time.local()), text(24))
            .margin(24)
            .margin_right(50)
            .x_label_area_size(56)
            .y_label_area_size(100)
            .build_cartesian_2d(centre - reach..centre + reach, 0.0..most * 1.05)?;
        let mut mesh = chart.configure_mesh();
        style_axes(&mut mesh);
        mesh.x_desc("price").y_desc("cumulative size");
        mesh.x_label_formatter(&|&price| figure(price))
            .y_label_formatter(&|&size| figure(size))
            .draw()?;
        for ((corners, colour), name) in sides.into_iter().zip([BUY, SELL]).zip(["bids", "asks"]) {
            let series = AreaSeries::new(corners, 0.0, colour.mix(0.25)).border_style(colour);
            let swatch =
                move |(x, y)| Rectangle::new([(x, y - 6), (x + 14, y + 6)], colour.filled());
            chart.draw_series(series)?.label(name).legend(swatch);
        }
        let mut legend = chart.configure_series_labels();
        legend
            .position(SeriesLabelPosition::UpperMiddle)
            .label_font(text(18))
            .border_style(INK.mix(0.3));
        Ok(legend.draw()?)
    }
}
