//! The viewer: one HTML page that holds every sample, and the scripts in `page/` that analyse them.

mod events;
mod pack;
mod tables;

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::analysis::{Timeline, Window};
use crate::profile::{Census, Profile, State, Weight};

macro_rules! page_files {
    ($($name:literal),*) => { concat!($(include_str!(concat!("page/", $name))),*) };
}

const STYLE: &str = page_files!("theme.css", "page.css", "charts.css", "table.css");

/// Each module comes after those that it imports. They share one scope in the page.
const MODULES: &str = page_files!(
    "dom.js",
    "numbers.js",
    "recording.js",
    "selection.js",
    "tree.js",
    "table.js",
    "listings.js",
    "flame.js",
    "lanes.js",
    "window.js",
    "summary.js",
    "main.js"
);

/// A page in the making.
#[derive(Default)]
pub struct Viewer {
    pub title: String,
    pub weight: Weight,
    pub timeline: Timeline,
    /// The user named the events, so they count together.
    pub is_asked: bool,
    pub opening: Opening,
    /// Needed only if `timeline` holds a part of the input.
    pub whole: Option<Whole>,
}

/// What depends on all the input, so that no filter changes it.
#[derive(Clone)]
pub struct Whole {
    /// The nanoseconds of each sample in the page.
    pub times: Vec<u64>,
    /// The earliest timestamp, and what the samples cover.
    pub span: Option<(u64, Window)>,
    pub census: Census,
}

impl Whole {
    fn of(timeline: &Timeline, is_asked: bool) -> Self {
        let (times, samples) = (timeline.times(), &timeline.profile.samples);
        let covers =
            samples.iter().zip(&times).filter_map(|(sample, &it)| Window::covered(sample, it));
        let first = samples.iter().filter_map(|sample| sample.earliest()).min();
        let span = first.zip(covers.reduce(Window::union));
        let mut census = Census::of(&timeline.profile, &times);
        census.is_asked = is_asked;
        Self { times, span, census }
    }
}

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

impl Viewer {
    pub fn add(&mut self, batch: &Profile) {
        self.is_asked |= batch.census.as_ref().is_some_and(|census| census.is_asked);
        self.timeline.add(batch);
    }

    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let whole = self.whole.clone().unwrap_or_else(|| Whole::of(&self.timeline, self.is_asked));
        let (tables, columns) = pack::pack(self, &whole)?;
        // Without `<`, no name can end the element that holds it.
        let tables = serde_json::to_string(&tables)?.replace('<', "\\u003c");
        let columns = BASE64_STANDARD.encode(columns);
        let lines = MODULES.lines().filter(|line| !line.starts_with("import "));
        let script = Vec::from_iter(lines).join("\n");
        let hash = BASE64_STANDARD.encode(Sha256::digest(&script));
        let policy = format!(
            "default-src 'none'; script-src 'sha256-{hash}'; style-src 'unsafe-inline'; \
             img-src data:; base-uri 'none'; form-action 'none'"
        );
        let body = page_files!("body.html");
        Ok(write!(
            out,
            include_str!("page/frame.html"),
            policy = policy,
            style = STYLE,
            body = body,
            tables = tables,
            columns = columns,
            script = script
        )?)
    }
}
