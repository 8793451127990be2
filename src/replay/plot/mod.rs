//! Pictures of the book, as PNG or SVG. The font is built in, so they need nothing from the system.

mod canvas;
mod depth;
mod heatmap;
mod time_axis;

pub use canvas::ImageType;
pub use depth::Depth;
pub use heatmap::Heatmap;
