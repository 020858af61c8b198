//! Functions of a runtime that have one name and lie in different source files.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::Map;

/// For each name, the paths of its source files.
#[derive(Default)]
pub struct Namesakes<'a>(Map<&'a str, BTreeSet<&'a str>>);

impl<'a> Namesakes<'a> {
    /// Takes names with their paths, which are empty for what has no source file.
    pub fn of(functions: impl Iterator<Item = (&'a str, &'a str)>) -> Self {
        let mut all = Self::default();
        for (name, path) in functions.filter(|(_, path)| !path.is_empty()) {
            all.0.entry(name).or_default().insert(path);
        }
        all
    }

    pub fn is_shared(&self, name: &str) -> bool {
        self.0.get(name).is_some_and(|paths| paths.len() > 1)
    }

    /// The file's name, with as many of its folders as tell it from the namesakes' files.
    pub fn file(&self, name: &str, path: &'a str) -> &'a str {
        let Some(paths) = self.0.get(name) else { return path };
        let mut endings = path.rmatch_indices('/').map(|(at, _)| &path[at..]);
        let is_own = |ending: &&str| {
            let is_like = |other: &&str| other.ends_with(ending) || *other == &ending[1..];
            paths.iter().all(|other| *other == path || !is_like(other))
        };
        endings.find(is_own).map_or(path, |ending| &ending[1..])
    }

    /// The name, followed by its file if it has namesakes: `process (a.py)`.
    pub fn label(&self, name: &'a str, path: &'a str) -> Cow<'a, str> {
        if self.is_shared(name) { self.full_label(name, path) } else { name.into() }
    }

    pub fn full_label(&self, name: &'a str, path: &'a str) -> Cow<'a, str> {
        if path.is_empty() {
            name.into()
        } else {
            format!("{name} ({})", self.file(name, path)).into()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_has_no_more_of_the_path_than_it_needs() {
        let functions =
            [("f", "/x/a/u.py"), ("f", "/x/b/u.py"), ("f", "/x/v.py"), ("f", ""), ("g", "/x/v.py")];
        let namesakes = Namesakes::of(functions.into_iter());
        let labels = functions.map(|(name, path)| namesakes.label(name, path));
        assert_eq!(labels, ["f (a/u.py)", "f (b/u.py)", "f (v.py)", "f", "g"]);
    }
}
