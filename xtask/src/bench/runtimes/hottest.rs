//! The samples of each function of a runtime at the leaf, as perfkit and as its peers give them.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::Value;

/// V8's profiler does not say for which function it has collected, and does not see itself write.
const UNATTRIBUTED: [&str; 2] = ["Heap::CollectGarbage", "node::ReallyExit"];

/// By the name that both sides have. Only in Java does that include the class.
#[derive(Default)]
pub struct Shares(HashMap<String, f64>);

#[derive(Clone, Copy)]
pub enum Language {
    JavaScript,
    Python,
    Java,
}

fn last(text: &str, separator: char) -> &str {
    text.rsplit(separator).next().unwrap_or(text)
}

/// Java has generated frames, which the two sides name differently.
fn java_key(name: &str) -> Option<String> {
    let is_generated = name.contains("$$Lambda") || name.contains("LambdaForm$");
    (!is_generated).then(|| name.replace('/', "."))
}

impl Shares {
    /// From text as `perf script` prints it.
    pub fn of_perfkit(text: &str, language: Language) -> Self {
        let mut shares = Self::default();
        for sample in
            text.split("\n\n").filter(|it| !UNATTRIBUTED.iter().any(|name| it.contains(name)))
        {
            let frames = sample.lines().skip(1).filter_map(|line| {
                let (name, file) =
                    line.trim().split_once(' ')?.1.strip_suffix(')')?.rsplit_once(" (")?;
                Some((name.rsplit_once("+0x").map_or(name, |it| it.0), file))
            });
            let frames = Vec::from_iter(frames);
            // An inlined function has no file here, and is in the language of its caller, unless that is Python.
            let key = |(index, &(name, _)): (usize, &(&str, &str))| {
                let is_own = frames[index].1 != "inlined";
                let (_, file) = frames[index..].iter().find(|it| it.1 != "inlined")?;
                let plain = || last(name.trim_start_matches("new "), '.').to_owned();
                match language {
                    Language::JavaScript => {
                        (file.ends_with("js") || file.starts_with("node:")).then(plain)
                    }
                    Language::Python => {
                        (is_own && (file.ends_with(".py") || file.starts_with('<'))).then(plain)
                    }
                    Language::Java => java_key(name).filter(|_| file.ends_with(".java")),
                }
            };
            shares.add(frames.iter().enumerate().find_map(key), 1.0);
        }
        shares
    }

    /// From a `.cpuprofile`, py-spy's raw output, or async-profiler's collapsed and annotated one.
    pub fn of_peer(text: &str, language: Language) -> Result<Self> {
        let key: fn(&str) -> Option<String> = match language {
            Language::JavaScript => return Self::of_v8(&serde_json::from_str(text)?),
            Language::Python => |frame| Some(last(frame.rsplit_once(" (")?.0, '.').into()),
            Language::Java => {
                |frame| java_key(frame.rsplit_once("_[").filter(|it| it.1 != "k]")?.0)
            }
        };
        let mut shares = Self::default();
        for (frames, count) in text.lines().filter_map(|line| line.rsplit_once(' ')) {
            shares.add(frames.rsplit(';').find_map(key), count.parse()?);
        }
        Ok(shares)
    }

    fn of_v8(profile: &Value) -> Result<Self> {
        let nodes = profile["nodes"].as_array().context("it is no profile of V8's")?;
        let (mut shares, mut inherited) = (Self::default(), HashMap::new());
        // A node comes before its children.
        for node in nodes {
            let frame = &node["callFrame"];
            let [name, url] =
                ["functionName", "url"].map(|it| frame[it].as_str().unwrap_or_default());
            let line = frame["lineNumber"].as_i64().unwrap_or(0) + 1;
            let name = if name.is_empty() {
                format!("<anonymous>:{line}")
            } else {
                last(name, '.').into()
            };
            let own = (!url.is_empty()).then_some(name);
            let key = own.or_else(|| inherited.remove(&node["id"].as_u64()).flatten());
            for child in node["children"].as_array().into_iter().flatten() {
                inherited.insert(child.as_u64(), key.clone());
            }
            shares.add(key, node["hitCount"].as_f64().unwrap_or(0.0));
        }
        Ok(shares)
    }

    fn add(&mut self, key: Option<String>, samples: f64) {
        key.into_iter().for_each(|key| *self.0.entry(key).or_default() += samples);
    }

    /// The function, among the ten hottest of either, whose shares differ most, and by how many points.
    pub fn furthest_from(&self, other: &Self) -> Option<(String, f64)> {
        let share =
            |it: &Self, key| 100.0 * it.0.get(key).unwrap_or(&0.0) / it.0.values().sum::<f64>();
        let hottest = [self, other].into_iter().flat_map(|it| {
            let mut all = Vec::from_iter(&it.0);
            all.sort_by(|a, b| b.1.total_cmp(a.1));
            all.into_iter().take(10).map(|(key, _)| key)
        });
        let apart = hottest.map(|key| (key.clone(), (share(self, key) - share(other, key)).abs()));
        apart.max_by(|a, b| a.1.total_cmp(&b.1))
    }
}
