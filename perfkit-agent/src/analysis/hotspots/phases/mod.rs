//! Phases, and the files that define them: TOML, or HiTune's XML.

mod entry;
mod toml;
mod xml;

use anyhow::{Result, ensure};
use regex::Regex;

use crate::profile::Map;
use entry::{Entry, Placed, fault, line};

#[derive(Clone, Debug)]
pub struct Phase {
    pub name: String,
    pub stack: Pattern,
    pub functions: Vec<Pattern>,
}

#[derive(Clone, Debug)]
pub struct Pattern {
    /// As the user wrote it, without the white space around it.
    pub text: String,
    /// Without any white space.
    pub regex: Regex,
}

impl Phase {
    /// The largest phases file, in bytes.
    pub const MAX_FILE: usize = 256 << 10;

    /// The one phase of a job without a file.
    pub fn all() -> Result<Self> {
        Ok(Self { name: "all".into(), stack: pattern("", &Placed::default())?, functions: vec![] })
    }

    /// Reads a file of either format.
    pub fn parse(source: &str) -> Result<Vec<Self>> {
        let is_xml = source.trim_start().starts_with('<');
        let entries = if is_xml { xml::entries(source)? } else { toml::entries(source)? };
        let (element, key) =
            if is_xml { ("<phase>", "<phasename>") } else { ("[[phase]]", "name") };
        ensure!(!entries.is_empty(), "it has no phases; write at least one {element}");
        let (mut phases, mut places) = (Vec::new(), Map::default());
        for Entry { at, name, stack, functions } in entries {
            let Some(Placed { text, at }) = name.filter(|it| !it.text.trim().is_empty()) else {
                return Err(fault(source, at, format!("this phase has no name; give it a {key}")));
            };
            let name = text.trim().to_owned();
            if let Some(first) = places.insert(name.clone(), at) {
                let first = line(source, first);
                let cause = format!("line {first} has a phase `{name}` too; names must differ");
                return Err(fault(source, at, cause));
            }
            let functions = functions.iter().flatten().filter(|it| !it.text.trim().is_empty());
            phases.push(Self {
                name,
                stack: pattern(source, &stack.unwrap_or_default())?,
                functions: functions.map(|it| pattern(source, it)).collect::<Result<_>>()?,
            });
        }
        Ok(phases)
    }
}

fn pattern(source: &str, placed: &Placed) -> Result<Pattern> {
    let text = placed.text.trim();
    let regex = Regex::new(&String::from_iter(text.split_ascii_whitespace())).map_err(|error| {
        // The lines before the last draw the pattern.
        let error = error.to_string();
        let reason = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        let allowed = "write a regular expression without look-around or back-references, \
                       with \\ before a literal ( [ { * + or ?";
        fault(source, placed.at, format!("bad pattern `{text}`: {reason}; {allowed}"))
    })?;
    Ok(Pattern { text: text.into(), regex })
}
