//! x86-64.

pub(super) mod dotnet;
pub mod entry;
pub(super) mod hotspot;
pub mod register;
pub(super) mod step;
#[cfg(test)]
mod tests;

pub use step::AFTER_CLONE;
