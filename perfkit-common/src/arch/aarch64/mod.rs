//! arm64.

pub(super) mod hotspot;
pub mod instruction;
pub mod register;
pub mod rule;
pub(super) mod step;
#[cfg(test)]
mod tests;
