//! The viewer: one HTML page that holds every sample, and the scripts in `page/` that analyse them.

mod pack;
mod tables;

use std::io::Write;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use sha2::{Digest, Sha256};

use crate::analysis::{Timeline, Window};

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
    pub timeline: Timeline,
    pub opening: Opening,
    /// Needed only if `timeline` holds a part of the input.
    pub whole: Option<Whole>,
}

/// What depends on all the input, so that no filter changes it.
#[derive(Clone)]
pub struct Whole {
    /// Of each sample in the page.
    pub weights: Vec<u64>,
    /// The earliest timestamp, and what the samples cover.
    pub span: Option<(u64, Window)>,
}

impl Whole {
    fn of(timeline: &Timeline) -> Self {
        let (weights, times) =
            (timeline.weights(), timeline.profile.samples.iter().map(|it| it.time));
        let covers =
            times.clone().zip(&weights).filter_map(|(time, &it)| Some(Window::of(time?, it)));
        let span = times.flatten().min().zip(covers.reduce(Window::union));
        Self { weights, span }
    }
}

/// How the controls are set when the page opens.
#[derive(Clone, Default, Serialize)]
pub struct Opening {
    /// As `--view` spells it.
    pub view: Option<String>,
    /// In nanoseconds after the first sample.
    pub from: Option<i128>,
    pub to: Option<i128>,
    pub idle: bool,
    /// Empty for each view's own default.
    pub states: Vec<&'static str>,
}

impl Viewer {
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let whole = self.whole.clone().unwrap_or_else(|| Whole::of(&self.timeline));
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
