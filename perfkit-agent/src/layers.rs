//! Checks that imports point one way.

use std::fs;
use std::path::Path;

use regex::Regex;

/// A module may import only those before it. docs/architecture.md has the picture.
const ORDER: &str = "usage small_file progress notice time_budget sys arch profile net events doctor \
    binaries runtimes processes sources counters stacks analysis render formats store query agent \
    serve top cli fuzz";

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
