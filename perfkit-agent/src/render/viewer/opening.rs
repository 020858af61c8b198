//! The first state of the page's controls.

use serde::Serialize;

use crate::profile::State;

/// How the controls are set when the page opens.
#[derive(Clone, Serialize)]
pub struct Opening {
    /// As `--view` spells it.
    pub view: Option<String>,
    /// In nanoseconds after the first sample.
    pub from: Option<i128>,
    pub to: Option<i128>,
    pub idle: bool,
    /// Empty for all.
    pub states: Vec<&'static str>,
}

impl Default for Opening {
    fn default() -> Self {
        Self { view: None, from: None, to: None, idle: false, states: vec![State::Running.name()] }
    }
}
