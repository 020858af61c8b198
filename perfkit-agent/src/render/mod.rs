//! Profiles as people see them.

mod flame;
mod text;

pub use flame::FlameGraph;
pub use text::printable;
