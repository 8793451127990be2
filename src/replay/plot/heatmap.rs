//! Price by time: brightness for resting size, quotes and trades on top, gaps marked.

use std::ops::RangeInclusive;

use anyhow::{Result, ensure};
use jiff::tz::TimeZone;
use plotters::coord::Shift;
use plotters::coord::combinators::WithKeyPoints;
use plotters::coord::types::{RangedCoordf64, RangedCoordi64};
use plotters::element::BitMapElement;
use plotters::prelude::*;

use super::canvas::{BACKGROUND, BUY, Picture, SELL, figure, style_axes, text};
use super::time_axis::ticks;
use crate::archive::Archive;
use crate::market::{Span, Time, overlap};
use crate::replay::chart::{Chart, Query, Quote};

const COLUMNS: usize = 600;
const ROWS: usize = 300;
/// From no size to the largest. The page has the same colours.
const RAMP: [[f64; 3]; 6] = [
    [12., 14., 22.],
    [20., 44., 98.],
    [30., 104., 184.],
    [112., 192., 232.],
    [250., 222., 110.],
    [255., 255., 244.],
];
const GAMMA: f64 = 0.55;
const GAP: RGBColor = RGBColor(150, 140, 120);
/// Stripes where a cut snapshot leaves the depth unknown.
const UNKNOWN: [u8; 3] = [58, 62, 76];
const STRIPE_PIXELS: usize = 8;
const TRADES_DRAWN: usize = 200;
const SCALE_PIXELS: u32 = 130;

type Plane<'a, B> = ChartContext<'a, B, Cartesian2d<WithKeyPoints<RangedCoordi64>, RangedCoordf64>>;

pub struct Heatmap<'a> {
    product: &'a str,
    span: Span,
    chart: Chart,
    brightest: f64,
}

/// `share` is of the brightest size.
fn colour(share: f64) -> [u8; 3] {
    let place = share.min(1.0).powf(GAMMA) * (RAMP.len() - 1) as f64;
    let below = (place as usize).min(RAMP.len() - 2);
    let (from, to, part) = (RAMP[below], RAMP[below + 1], place - below as f64);
    [0, 1, 2].map(|channel| (from[channel] + (to[channel] - from[channel]) * part) as u8)
}

impl<'a> Heatmap<'a> {
    pub fn read(
        archive: &Archive,
        product: &'a str,
        span: Span,
        prices: Option<RangeInclusive<f64>>,
        tick: &(dyn Fn() + Sync),
    ) -> Result<Self> {
        let query = Query {
            product,
            span: span.clone(),
            prices,
            most_columns: COLUMNS,
            most_rows: ROWS,
            most_trades: usize::MAX,
            progress: &|| {
                tick();
                Ok(())
            },
        };
        let mut chart = Chart::read(archive, &query, archive.true_now()?)?;
        ensure!(
            chart.resting.quotes.iter().any(Option::is_some),
            "the book of {product} is not known in that time: see `boardd gaps`"
        );
        chart.gaps.retain(|(gap, _)| overlap(gap, &span).is_some());
        Ok(Self { product, span, brightest: chart.resting.brightest().into(), chart })
    }

    pub fn gap_count(&self) -> usize {
        self.chart.gaps.len()
    }

    fn pixels(&self, (width, height): (usize, usize)) -> Vec<u8> {
        let Chart { columns, resting, .. } = &self.chart;
        let length = self.span.end.since(self.span.start);
        let column_at = |x| columns.of(self.span.start + length.mul_f64(x as f64 / width as f64));
        let columns: Vec<usize> = (0..width).map(column_at).collect();
        let colours: Vec<_> =
            resting.sizes.iter().map(|&size| colour(f64::from(size) / self.brightest)).collect();
        let pixel = |at: usize| {
            let (x, y, rows) = (at % width, at / width, resting.rows);
            let (column, row) = (columns[x], rows.count - 1 - y * rows.count / height);
            let is_unknown =
                resting.quotes[column].is_some_and(|quote| quote.is_beyond_reach(rows.price(row)));
            let cell = column * rows.count + row;
            match is_unknown && resting.sizes[cell] == 0.0 && (x + y) % STRIPE_PIXELS == 0 {
                true => UNKNOWN,
                false => colours[cell],
            }
        };
        (0..width * height).flat_map(pixel).collect()
    }

    fn draw_quotes<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        plane: &mut Plane<B>,
    ) -> Result<()> {
        let Chart { columns, resting, .. } = &self.chart;
        for (side, colour) in [BUY, SELL].into_iter().enumerate() {
            let best = |(column, quote): (usize, &Option<Quote>)| {
                let price =
                    (*quote)?.best[side].filter(|price| resting.rows.edges().contains(price))?;
                Some([column, column + 1].map(|edge| (columns.start_of(edge).0, price)))
            };
            let steps: Vec<_> = resting.quotes.iter().enumerate().map(best).collect();
            for run in steps.split(Option::is_none).filter(|run| !run.is_empty()) {
                plane.draw_series(LineSeries::new(
                    run.iter().flatten().flatten().copied(),
                    colour,
                ))?;
            }
        }
        Ok(())
    }

    fn draw_gaps<B: DrawingBackend<ErrorType: 'static>>(&self, plane: &mut Plane<B>) -> Result<()> {
        let (low, high) = self.chart.resting.rows.edges().into_inner();
        let pixel = (self.span.end.0 - self.span.start.0)
            / i64::from(plane.plotting_area().dim_in_pixel().0);
        for (gap, reason) in self.chart.visible_gaps() {
            let Some(gap) = overlap(&gap, &self.span) else { continue };
            let corners = [(gap.start.0, high), (gap.end.0.max(gap.start.0 + pixel), low)];
            plane.draw_series([
                Rectangle::new(corners, BACKGROUND.filled()),
                Rectangle::new(corners, GAP.mix(0.4).filled()),
            ])?;
            if gap.end.0 - gap.start.0 > 22 * pixel {
                let style = text(16).transform(FontTransform::Rotate90);
                let place = EmptyElement::at((gap.start.0.midpoint(gap.end.0), high));
                plane.draw_series([place + Text::new(format!("gap: {reason}"), (8, 12), style)])?;
            }
        }
        Ok(())
    }

    fn draw_trades<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        plane: &mut Plane<B>,
    ) -> Result<()> {
        let Chart { columns, resting, traded, .. } = &self.chart;
        let mut circles = Vec::new();
        for (column, flow) in traded.flows.iter().enumerate() {
            let time = columns.start_of(column) + columns.step / 2;
            for (side, price) in flow.mean_prices().into_iter().enumerate() {
                if let Some(price) = price.filter(|price| resting.rows.edges().contains(price)) {
                    circles.push((flow.sizes[side], (time.0, price), [BUY, SELL][side]));
                }
            }
        }
        circles.sort_by(|one, other| other.0.total_cmp(&one.0));
        circles.truncate(TRADES_DRAWN);
        let largest = circles.first().map_or(1.0, |largest| largest.0);
        plane.draw_series(circles.into_iter().map(|(size, place, colour)| {
            Circle::new(place, 1.0 + 8.0 * (size / largest).sqrt(), colour.mix(0.7).filled())
        }))?;
        Ok(())
    }

    fn draw_scale<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        const STEPS: u32 = 100;
        let mut scale = ChartBuilder::on(area)
            .margin_top(56)
            .margin_bottom(76)
            .margin_right(10)
            .right_y_label_area_size(100)
            .build_cartesian_2d(0..1, 0.0..self.brightest)?;
        scale.draw_series((0..STEPS).map(|step| {
            let [from, to] = [step, step + 1].map(|step| f64::from(step) / f64::from(STEPS));
            let [red, green, blue] = colour(to);
            let corners = [(0, from * self.brightest), (1, to * self.brightest)];
            Rectangle::new(corners, RGBColor(red, green, blue).filled())
        }))?;
        let mut mesh = scale.configure_mesh();
        style_axes(&mut mesh);
        mesh.disable_mesh().y_labels(6).y_desc("resting size");
        Ok(mesh.y_label_formatter(&|&size| figure(size)).draw()?)
    }
}

impl Picture for Heatmap<'_> {
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()> {
        let (zone, Span { start, end }) = (TimeZone::system(), self.span.clone());
        let (low, high) = self.chart.resting.rows.edges().into_inner();
        let (ticks, format) = ticks(&self.span, &zone);
        let (area, scale) = area.split_horizontally(area.dim_in_pixel().0 - SCALE_PIXELS);
        let mut plane = ChartBuilder::on(&area)
            .caption(
                format!("{} from {} to {}", self.product, start.local(), end.local()),
                text(24),
            )
            .margin(20)
            .x_label_area_size(56)
            .y_label_area_size(120)
            .build_cartesian_2d((start.0..end.0).with_key_points(ticks), low..high)?;
        let (width, height) = plane.plotting_area().dim_in_pixel();
        let pixels = self.pixels((width as usize, height as usize));
        let image = BitMapElement::with_owned_buffer((start.0, high), (width, height), pixels);
        plane.draw_series(image.map(|image: BitMapElement<_>| image))?;
        self.draw_quotes(&mut plane)?;
        self.draw_gaps(&mut plane)?;
        self.draw_trades(&mut plane)?;
        self.draw_scale(&scale)?;

        let label = |&nanos: &i64| {
            Time(nanos).timestamp().to_zoned_datetime(zone.clone()).strftime(format).to_string()
        };
        let key =
            "time   (green: bid and buys; red: ask and sells; grey: gap; striped: depth unknown)";
        let mut mesh = plane.configure_mesh();
        style_axes(&mut mesh);
        mesh.disable_mesh().x_desc(key).y_desc("price");
        Ok(mesh.x_label_formatter(&label).y_label_formatter(&|&price| figure(price)).draw()?)
    }
}
