//! The long-running agent: drains the counts at each interval, and hands them to sinks.
//!
//! Draining, naming and each sink have a thread of their own, and none waits for a later one.

pub mod counters;
mod drain;
mod health;
pub mod http;
mod interval;
mod labels;
mod naming;
mod outlet;
pub mod remote;
pub mod rows;
mod service;
mod spool;
mod stdout;
pub mod store;
mod top;
mod watched;

pub use drain::Drains;
pub use health::{Health, SinkHealth};
pub use interval::{Interval, Sink};
pub use labels::Labels;
pub use naming::{NamedSink, Setup};
pub use stdout::Stdout;
pub use top::Screen;
