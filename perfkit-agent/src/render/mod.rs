//! Profiles as people see them.

pub mod counts;
mod flame;
mod text;

pub use flame::FlameGraph;
pub use text::{printable, shortened};
