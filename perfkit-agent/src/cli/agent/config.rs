//! The agent's TOML file. Each key becomes its flag, so both are read and checked by the same code.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, FromArgMatches};
use toml::{Spanned, Value};

use super::Args;

const MAX_BYTES: usize = 1 << 20;
const NOT_KEYS: [&str; 5] = ["config", "check", "help", "quiet", "verbose"];
/// A flag among these replaces all of them in the file.
const TARGETS: [&str; 4] = ["all_cpus", "pid", "tid", "cgroup"];

/// This process's flags, over the settings that the file has now.
pub fn load(perfkit: Command, path: Option<&Path>) -> Result<Args> {
    let mut words = Vec::from_iter(std::env::args_os());
    if let Some(path) = path {
        let given = perfkit.clone().try_get_matches_from(&words)?;
        let given = given.subcommand_matches("agent").context("no agent is being run")?;
        let text = read(path).with_context(|| format!("cannot read {}", path.display()))?;
        let settings = flags(&text, given).with_context(|| path.display().to_string())?;
        // The flags that may come before a subcommand take no values.
        let at = 2 + words[1..].iter().take_while(|word| *word != "agent").count();
        words.splice(at..at, settings.into_iter().map(OsString::from));
    }
    let all = perfkit.try_get_matches_from(words).map_err(reason)?;
    let agent = all.subcommand_matches("agent").context("no agent is being run")?;
    Args::from_arg_matches(agent).map_err(reason)
}

fn read(path: &Path) -> Result<String> {
    crate::small_file::text(File::open(path)?, MAX_BYTES)
}

/// The file's settings as flags, less those that `given` overrides.
fn flags(text: &str, given: &ArgMatches) -> Result<Vec<String>> {
    let line = |offset| 1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
    let table: BTreeMap<Spanned<String>, Value> = toml::from_str(text).map_err(|error| {
        anyhow!("line {}: {}", line(error.span().map_or(0, |span| span.start)), error.message())
    })?;
    let mut table = Vec::from_iter(table);
    table.sort_by_key(|(key, _)| key.span().start);
    let mut agent = <Args as clap::Args>::augment_args(Command::new("agent").no_binary_name(true));
    agent.build();
    let is_given = |arg: &&Arg| {
        given.try_contains_id(arg.get_id().as_str()).is_ok()
            && given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let given = Vec::from_iter(agent.get_arguments().filter(is_given));
    let (mut all, mut kept) = (Vec::new(), Vec::new());
    for (key, value) in table {
        let mut add = || {
            let arg = find(&agent, key.get_ref())?;
            let words = words(arg, &value)?;
            all.extend(words.iter().cloned());
            match agent.clone().try_get_matches_from(&all) {
                // What a key needs beside it may come later, or be a flag.
                Err(error) if error.kind() != clap::error::ErrorKind::MissingRequiredArgument => {
                    return Err(reason(error));
                }
                _ if given.iter().any(|flag| overrides(&agent, flag, arg)) => {}
                _ => kept.extend(words),
            }
            Ok(())
        };
        add().with_context(|| format!("line {}", line(key.span().start)))?;
    }
    Ok(kept)
}

fn find<'a>(agent: &'a Command, key: &str) -> Result<&'a Arg> {
    let name = key.replace('_', "-");
    let keys = agent.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg)));
    let keys = Vec::from_iter(keys.filter(|(long, _)| !NOT_KEYS.contains(long)));
    let is_alias = |arg: &Arg| arg.get_all_aliases().is_some_and(|all| all.contains(&&*name));
    if let Some((_, arg)) = keys.iter().find(|(long, arg)| *long == name || is_alias(arg)) {
        return Ok(arg);
    }
    match keys.iter().map(|(long, _)| (strsim::levenshtein(long, &name), long)).min() {
        Some((..=2, near)) => bail!("unknown key {key}; did you mean {near}?"),
        _ => bail!("unknown key {key}; the keys are the long flags in `perfkit agent --help`"),
    }
}

fn words(arg: &Arg, value: &Value) -> Result<Vec<String>> {
    let name = arg.get_long().unwrap_or_default();
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        other => Err(anyhow!("{name} takes a string or a number, not this {}", other.type_str())),
    };
    let values: Result<Vec<_>> = match (arg.get_action(), value) {
        (ArgAction::SetTrue, Value::Boolean(on)) => {
            return Ok(Vec::from_iter(on.then(|| format!("--{name}"))));
        }
        (ArgAction::SetTrue, _) => bail!("{name} is true or false, without quotes"),
        (ArgAction::Append, Value::Array(items)) => items.iter().map(text).collect(),
        (ArgAction::Append, Value::Table(pairs)) if arg.get_id() == "label" => {
            pairs.iter().map(|(key, value)| Ok(format!("{key}={}", text(value)?))).collect()
        }
        _ => text(value).map(|text| vec![text]),
    };
    Ok(values?.iter().map(|value| format!("--{name}={value}")).collect())
}

/// Labels add up, and of two with one key the later wins.
fn overrides(agent: &Command, flag: &Arg, key: &Arg) -> bool {
    let is_target = |arg: &Arg| TARGETS.contains(&arg.get_id().as_str());
    let excludes = |a, b| agent.get_arg_conflicts_with(a).contains(&b);
    (flag.get_id() == key.get_id() && key.get_id() != "label")
        || (is_target(flag) && is_target(key))
        || excludes(flag, key)
        || excludes(key, flag)
}

/// clap's message, without its usage and tips.
fn reason(error: clap::Error) -> anyhow::Error {
    let text = error.to_string();
    let first = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    anyhow!("{}", Vec::from_iter(first.lines().map(str::trim)).join(" "))
}
