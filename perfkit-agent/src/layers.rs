//! Checks that imports point one way.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use regex::Regex;

/// A module may import only those before it. docs/architecture.md has the picture.
const ORDER: &str = "usage small_file progress notice time_budget generation sys arch profile net \
    events binaries runtimes processes doctor sources counters stacks analysis render formats store query \
    agent serve top cli fuzz";

fn source(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => fs::read_to_string(path).unwrap(),
    }
}

#[test]
fn each_module_imports_only_those_beneath_it() {
    let order = Vec::from_iter(ORDER.split_whitespace());
    let import = Regex::new(r"crate::(\w+|\{[^}]*\})").unwrap();
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if ["lib", "main", "layers"].contains(&module) {
            continue;
        }
        let place = order.iter().position(|it| *it == module);
        let allowed =
            &order[..=place.unwrap_or_else(|| panic!("{module} has no place in the order"))];
        for names in import.captures_iter(&source(&path)) {
            for name in names[1]
                .split(|it: char| !it.is_alphanumeric() && it != '_')
                .filter(|it| !it.is_empty())
            {
                assert!(allowed.contains(&name), "{module} imports {name}");
            }
        }
    }
}

/// What one file says outside its comments and its tests.
struct File {
    /// The path of each name that a `use` brings in.
    uses: BTreeMap<String, String>,
    /// The names and paths in the rest of the code.
    paths: BTreeSet<String>,
}

/// A crate's files by their modules' paths, such as `crate::cli::agent`.
struct Crate(BTreeMap<String, File>);

/// The paths in a `use` tree.
fn leaves(tree: &str) -> Vec<String> {
    let Some((prefix, list)) = tree.trim().strip_suffix('}').and_then(|it| it.split_once('{'))
    else {
        return vec![tree.trim().into()];
    };
    let mut depth = 0;
    let branches = list.split(|letter| {
        depth += i32::from(letter == '{') - i32::from(letter == '}');
        letter == ',' && depth == 0
    });
    let paths = branches.flat_map(leaves).filter(|path| !path.is_empty());
    paths.map(|path| format!("{prefix}{path}").replace("::self", "")).collect()
}

impl Crate {
    /// Takes each module's path and text.
    fn parse<'a>(texts: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let [ignored, import, path] = [
            r"//.*|\bmod \w+;|#\[cfg\(test\)\]\s*(pub )?mod \w+ \{(?s:.*)",
            r"(?m)^ *(?:pub\S* )?use ([^;]+);",
            r"[.:]?\w+(::\w+)*",
        ]
        .map(|pattern| Regex::new(pattern).unwrap());
        let named = |leaf: String| {
            let path = leaf.split(" as ").next().unwrap();
            (leaf.rsplit([':', ' ']).next().unwrap().into(), path.into())
        };
        let files = texts.into_iter().map(|(module, text)| {
            let text = ignored.replace_all(text, "");
            let uses = import.captures_iter(&text).flat_map(|it| leaves(&it[1])).map(named);
            let code = import.replace_all(&text, "");
            let paths = path.find_iter(&code).map(|it| it.as_str().into()).collect();
            (module.into(), File { uses: uses.collect(), paths })
        });
        Self(files.collect())
    }

    /// The module that defines the item at `path`, and the item. It follows re-exports, and takes
    /// what it does not know for an item of `module`.
    fn resolve(&self, module: &str, path: &str) -> Option<(String, String)> {
        let (first, rest) = path.split_once("::").unwrap_or((path, ""));
        let child = format!("{module}::{first}");
        match (first, self.0.get(module)?.uses.get(first)) {
            ("", _) => None,
            ("crate", _) => self.resolve("crate", rest),
            ("self", _) => self.resolve(module, rest),
            ("super", _) => self.resolve(module.rsplit_once("::")?.0, rest),
            _ if !rest.is_empty() && self.0.contains_key(&child) => self.resolve(&child, rest),
            (_, Some(used)) if rest.is_empty() && used != first => self.resolve(module, used),
            (_, Some(used)) if used.split("::").next() != Some(first) => {
                self.resolve(module, &format!("{used}::{rest}"))
            }
            _ => (!self.0.contains_key(&child)).then(|| (module.into(), first.into())),
        }
    }

    /// Each import that is part of a circle, with its items.
    fn circles(&self) -> Vec<String> {
        let mut imports = BTreeMap::<&str, BTreeMap<String, BTreeSet<String>>>::new();
        for (module, file) in &self.0 {
            let of_module = imports.entry(module).or_default();
            let items = file.paths.iter().filter_map(|path| self.resolve(module, path));
            for (home, item) in items.filter(|(home, _)| home != module) {
                of_module.entry(home).or_default().insert(item);
            }
        }
        let leads_to = |from: &str, to: &str| {
            let (mut seen, mut next) = (BTreeSet::new(), vec![from]);
            while let Some(module) = next.pop() {
                next.extend(
                    imports[module].keys().map(String::as_str).filter(|it| seen.insert(*it)),
                );
            }
            seen.contains(to)
        };
        let all = imports.iter().flat_map(|(from, homes)| homes.iter().map(move |it| (from, it)));
        all.filter(|(from, (home, _))| leads_to(home, from))
            .map(|(from, (home, items))| format!("{from} imports {items:?} from {home}"))
            .collect()
    }
}

/// Adds the text of each module in `folder`, but for tests.
fn read_modules(folder: &Path, module: &str, texts: &mut BTreeMap<String, String>) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let module = match path.file_stem().unwrap().to_str().unwrap() {
            "tests" => continue,
            "mod" | "lib" => module.into(),
            "main" if !folder.join("lib.rs").exists() => module.into(),
            name => format!("{module}::{name}"),
        };
        if path.is_dir() {
            read_modules(&path, &module, texts);
        } else if path.extension().is_some_and(|it| it == "rs") {
            texts.insert(module, source(&path));
        }
    }
}

#[test]
fn no_file_imports_one_that_imports_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let mut circles = Vec::new();
    for name in ["perfkit-agent", "perfkit-common", "perfkit-ebpf", "xtask"] {
        let mut texts = BTreeMap::new();
        read_modules(&root.join(name).join("src"), "crate", &mut texts);
        let found = Crate::parse(texts.iter().map(|(module, text)| (&**module, &**text))).circles();
        let as_files =
            |line: &String| line.replace("crate::", &format!("{name}/src/")).replace("::", "/");
        circles.extend(found.iter().map(as_files));
    }
    assert!(circles.is_empty(), "these imports form circles:\n{}", circles.join("\n"));
}

#[test]
fn a_circle_through_a_re_export_is_found() {
    let circles = |leaf| {
        let root = "mod leaf;\nmod tree;\npub use tree::{Tree as Oak, grow};";
        let tree = "use crate::{leaf::{self}};\npub struct Tree(leaf::Leaf);";
        Crate::parse([("crate", root), ("crate::tree", tree), ("crate::leaf", leaf)]).circles()
    };
    assert_eq!(
        circles("use super::Oak;\npub struct Leaf(Box<Oak>);"),
        [
            r#"crate::leaf imports {"Tree"} from crate::tree"#,
            r#"crate::tree imports {"Leaf"} from crate::leaf"#
        ]
    );
    assert!(circles("pub use super::Oak;\npub struct Leaf; // Oak").is_empty());
    assert!(
        circles("pub struct Leaf;\n#[cfg(test)]\nmod tests { fn it(_: crate::Oak) {} }").is_empty()
    );
}

#[test]
fn no_code_outside_arch_names_an_architecture() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let [ignored, name] =
        [r"//.*|#\[cfg\(test\)\]\s*mod \w+ \{(?s:.*)", "(?i)x86[_-]|a(arch|rm|md)64"]
            .map(|it| Regex::new(it).unwrap());
    for package in ["perfkit-agent", "perfkit-common", "perfkit-ebpf"] {
        let mut texts = BTreeMap::new();
        read_modules(&root.join(package).join("src"), "crate", &mut texts);
        texts.retain(|module, text| {
            !module.starts_with("crate::arch")
                && module != "crate::layers"
                && name.is_match(&ignored.replace_all(text, ""))
        });
        assert!(texts.is_empty(), "in {package}: {:?}", texts.keys());
    }
}
