//! What all pictures share: the file, the colours, the font and the axes.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use plotters::chart::MeshStyle;
use plotters::coord::Shift;
use plotters::coord::ranged1d::ValueFormatter;
use plotters::prelude::*;

const SIZE: (u32, u32) = (1400, 760);
const FONT: &str = "sans-serif";
pub const BACKGROUND: RGBColor = RGBColor(12, 14, 22);
pub const INK: RGBColor = RGBColor(214, 218, 228);
pub const BUY: RGBColor = RGBColor(60, 220, 130);
pub const SELL: RGBColor = RGBColor(255, 84, 104);

pub trait Picture {
    fn draw<B: DrawingBackend<ErrorType: 'static>>(
        &self,
        area: &DrawingArea<B, Shift>,
    ) -> Result<()>;
}

#[derive(Clone, Copy)]
pub enum ImageType {
    Png,
    Svg,
}

impl ImageType {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("png") => Ok(Self::Png),
            Some("svg") => Ok(Self::Svg),
            _ => bail!("{} must end in .png or .svg", path.display()),
        }
    }

    pub fn save(self, picture: &impl Picture, path: &Path) -> Result<()> {
        plotters::style::register_font(FONT, FontStyle::Normal, dejavu::sans_mono::regular())
            .map_err(|_| anyhow!("the built-in font is unreadable"))?;
        match self {
            Self::Png => paint(picture, &BitMapBackend::new(path, SIZE).into_drawing_area()),
            Self::Svg => paint(picture, &SVGBackend::new(path, SIZE).into_drawing_area()),
        }
        .with_context(|| format!("cannot write {}", path.display()))
    }
}

fn paint<B: DrawingBackend<ErrorType: 'static>>(
    picture: &impl Picture,
    area: &DrawingArea<B, Shift>,
) -> Result<()> {
    area.fill(&BACKGROUND)?;
    picture.draw(area)?;
    Ok(area.present()?)
}

pub fn text(size: u32) -> TextStyle<'static> {
    (FONT, size).into_font().color(&INK)
}

pub fn style_axes<X, Y, B>(mesh: &mut MeshStyle<X, Y, B>)
where
    X: Ranged + ValueFormatter<X::ValueType>,
    Y: Ranged + ValueFormatter<Y::ValueType>,
    B: DrawingBackend,
{
    mesh.axis_style(INK).label_style(text(16)).axis_desc_style(text(18));
    mesh.bold_line_style(INK.mix(0.1)).light_line_style(TRANSPARENT);
}

/// An axis label, without a float's noise and with thousands set apart.
pub fn figure(value: f64) -> String {
    let plain = format!("{value:.8}");
    let (whole, fraction) = plain.trim_end_matches('0').split_once('.').unwrap_or_default();
    let (sign, whole) = whole.split_at(usize::from(value < 0.0));
    let groups = whole.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    let point = if fraction.is_empty() { "" } else { "." };
    format!("{sign}{}{point}{fraction}", groups.collect::<Vec<_>>().join(","))
}
