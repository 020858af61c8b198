//! Phases as `[[phase]]` tables.

use anyhow::Result;
use serde::Deserialize;
use toml::Spanned;

use super::entry::{Entry, Placed, fault};

const ALLOWED: &str = "in TOML, each [[phase]] has name = '…', stack = '…' and functions = ['…']";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    phase: Vec<Spanned<Table>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table")]
struct Table {
    name: Option<Spanned<String>>,
    stack: Option<Spanned<String>>,
    functions: Option<Vec<Spanned<String>>>,
}

pub fn entries(source: &str) -> Result<Vec<Entry>> {
    let file: File = toml::from_str(source).map_err(|error| {
        let at = error.span().unwrap_or_default().start;
        fault(source, at, format!("{}; {ALLOWED}", error.message()))
    })?;
    let placed = |text: Spanned<String>| Placed { at: text.span().start, text: text.into_inner() };
    let entries = file.phase.into_iter().map(|table| {
        let at = table.span().start;
        let Table { name, stack, functions } = table.into_inner();
        let functions = functions.map(|list| list.into_iter().map(placed).collect());
        Entry { at, name: name.map(placed), stack: stack.map(placed), functions }
    });
    Ok(entries.collect())
}
