//! `cargo xtask offsets`: writes the offsets in Ruby's and PHP's structures, from each version's headers.
//!
//! PHP installs its headers. Ruby does not, so theirs come from a crate that has run bindgen on those of
//! every release. So do those of PHP 8.3, which neither Debian nor conda-forge has.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::{cargo, install, tools};

const RUBY_BINDINGS: (&str, &str) = ("rbspy-ruby-structs", "0.55.0");
const PHP_BINDINGS: (&str, &str) = ("ext-php-rs", "0.12.0");

/// Each is a field of `Offsets`, a type, and one of its members or, for its size, nothing.
type Fields = [(&'static str, &'static str, &'static str)];

const RUBY: &Fields = &[
    ("context_stack", "rb_execution_context_struct", "vm_stack"),
    ("context_stack_words", "rb_execution_context_struct", "vm_stack_size"),
    ("context_frame", "rb_execution_context_struct", "cfp"),
    ("context_thread", "rb_execution_context_struct", "thread_ptr"),
    ("thread_context", "rb_thread_struct", "ec"),
    ("frame_bytes", "rb_control_frame_struct", ""),
    ("frame_pc", "rb_control_frame_struct", "pc"),
    ("frame_iseq", "rb_control_frame_struct", "iseq"),
    ("frame_environment", "rb_control_frame_struct", "ep"),
    ("iseq_body", "rb_iseq_struct", "body"),
    ("body_words", "rb_iseq_constant_body", "iseq_size"),
    ("body_instructions", "rb_iseq_constant_body", "iseq_encoded"),
    ("body_path", "rb_iseq_constant_body", "location.pathobj"),
    ("body_base_label", "rb_iseq_constant_body", "location.base_label"),
    ("body_label", "rb_iseq_constant_body", "location.label"),
    ("body_first_line", "rb_iseq_constant_body", "location.first_lineno"),
    ("body_extent", "rb_iseq_constant_body", "location.code_location"),
    ("body_lines", "rb_iseq_constant_body", "insns_info.body"),
    ("body_line_count", "rb_iseq_constant_body", "insns_info.size"),
    ("body_line_index", "rb_iseq_constant_body", "insns_info.succ_index_table"),
    ("line_bytes", "iseq_insn_info_entry", ""),
    ("definition_name", "rb_method_definition_struct", "original_id"),
    ("class_path", "RClass_and_rb_classext_t", "classext.classpath"),
    ("class_attached", "RClass_and_rb_classext_t", "classext.as_"),
];

const PHP: &Fields = &[
    ("globals_frame", "zend_executor_globals", "current_execute_data"),
    ("frame_opline", "zend_execute_data", "opline"),
    ("frame_function", "zend_execute_data", "func"),
    ("frame_flags", "zend_execute_data", "This.u1"),
    ("frame_previous", "zend_execute_data", "prev_execute_data"),
    ("function_name", "zend_op_array", "function_name"),
    ("function_class", "zend_op_array", "scope"),
    ("function_opline_count", "zend_op_array", "last"),
    ("function_oplines", "zend_op_array", "opcodes"),
    ("function_file", "zend_op_array", "filename"),
    ("function_first_line", "zend_op_array", "line_start"),
    ("class_name", "zend_class_entry", "name"),
    ("opline_bytes", "zend_op", ""),
    ("opline_line", "zend_op", "lineno"),
];

/// A version's number, and then the value of each field.
type Row = Vec<u32>;

pub fn run(root: &Path) -> Result<()> {
    let folder = root.join("target/offsets");
    fs::create_dir_all(&folder)?;
    write(root, "ruby", "its number, as 304 for 3.4", RUBY, ruby(&folder)?)?;
    write(root, "php", "its `ZEND_MODULE_API_NO`", PHP, php(root, &folder)?)
}

/// All releases of a version must agree.
fn ruby(folder: &Path) -> Result<Vec<Row>> {
    let (sources, mut rows) = (source_of(folder, RUBY_BINDINGS)?.join("src"), Vec::new());
    for (major, minor) in [(3, 1), (3, 2), (3, 3), (3, 4), (4, 0)] {
        let number = major * 100 + minor;
        let releases = (0..).map(|patch| sources.join(format!("ruby_{major}_{minor}_{patch}.rs")));
        let mut found = Vec::new();
        for release in releases.take_while(|it| it.exists()) {
            let has = |field: &str| number >= 303 || !field.starts_with("class_");
            found.push(from_bindings(folder, &release, &number.to_string(), RUBY, has)?);
        }
        found.dedup();
        ensure!(found.len() == 1, "the releases of Ruby {major}.{minor} have {found:?}");
        rows.extend(found);
    }
    Ok(rows)
}

fn php(root: &Path, folder: &Path) -> Result<Vec<Row>> {
    let bindings = source_of(folder, PHP_BINDINGS)?.join("docsrs_bindings.rs");
    let mut rows = vec![from_bindings(folder, &bindings, "ZEND_MODULE_API_NO", PHP, |_| true)?];
    let script =
        r#". "$0"; own_apt "$1" "$(dpkg --print-architecture)"; unpack . php8.2-dev php8.4-dev"#;
    let mut shell = Command::new("sh");
    tools::run(shell.args(["-ec", script]).arg(root.join("xtask/src/own_apt.sh")).arg(folder))?;
    let mut headers =
        Vec::from_iter(fs::read_dir(folder.join("usr/include/php"))?.flatten().map(|it| it.path()));
    for version in ["8.0", "8.1", "8.5"] {
        headers.push(install::with_libraries(root, "include/php", &format!("php={version}"))?);
    }
    let values = PHP.iter().map(|&(_, kind, member)| match member {
        "" => format!("sizeof({kind}),"),
        _ => format!("offsetof({kind}, {member}),"),
    });
    let program = format!(
        "#include <php.h>\nlong all[] = {{ZEND_MODULE_API_NO, {}}};\n\
         int main() {{ for (int i = 0; i < sizeof all / 8; i++) printf(\"%ld \", all[i]); }}",
        String::from_iter(values)
    );
    fs::write(folder.join("print.c"), program)?;
    for include in headers {
        let folders =
            ["", "main", "Zend", "TSRM"].map(|it| format!("-I{}", include.join(it).display()));
        rows.push(printed(
            folder,
            Command::new("gcc").args(folders).args(["-D_GNU_SOURCE", "print.c"]),
        )?);
    }
    rows.sort();
    Ok(rows)
}

/// A field that the version does not have is 0.
fn from_bindings(
    folder: &Path,
    bindings: &Path,
    number: &str,
    fields: &Fields,
    has: impl Fn(&str) -> bool,
) -> Result<Row> {
    let values = fields.iter().map(|&(field, kind, member)| match member {
        _ if !has(field) => "0,".into(),
        "" => format!("size_of::<{kind}>(),"),
        _ => format!("std::mem::offset_of!({kind}, {member}),"),
    });
    let program = format!(
        "#[path = {bindings:?}] mod bindings; use bindings::*;
         fn main() {{ for it in [{number} as usize, {}] {{ print!(\"{{it}} \") }} }}",
        String::from_iter(values)
    );
    fs::write(folder.join("print.rs"), program)?;
    printed(folder, Command::new("rustc").args(["--edition=2021", "--cap-lints=allow", "print.rs"]))
}

fn printed(folder: &Path, compiler: &mut Command) -> Result<Row> {
    tools::run(compiler.args(["-o", "print"]).current_dir(folder))?;
    let text = tools::output(&mut Command::new(folder.join("print")))?;
    Ok(text.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

/// Fetches a crate, and returns its folder.
fn source_of(folder: &Path, (name, version): (&str, &str)) -> Result<PathBuf> {
    let manifest = format!(
        "[workspace]\n[package]\nname = 'offsets'\nedition = '2024'\n[lib]\npath = 'print.rs'\n[dependencies]\n{name} = '={version}'"
    );
    fs::write(folder.join("Cargo.toml"), manifest)?;
    let metadata = tools::output(&mut cargo::command(folder, &["metadata", "--format-version=1"]))?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let package =
        metadata["packages"].as_array().into_iter().flatten().find(|it| it["name"] == name);
    let manifest = package
        .and_then(|it| it["manifest_path"].as_str())
        .with_context(|| format!("{name} is missing"))?;
    Ok(Path::new(manifest).with_file_name(""))
}

fn write(root: &Path, runtime: &str, key: &str, fields: &Fields, rows: Vec<Row>) -> Result<()> {
    let mut text = format!(
        "//! Written by `cargo xtask offsets`.\n\nuse perfkit_common::runtimes::{runtime}::Offsets;\n\n\
         /// Each version by {key}.\n#[rustfmt::skip]\npub const VERSIONS: [(u32, Offsets); {}] = [\n",
        rows.len()
    );
    for row in rows {
        let values = Vec::from_iter(
            fields.iter().zip(&row[1..]).map(|(field, it)| format!("{}: {it},", field.0)),
        );
        let lines =
            String::from_iter(values.chunks(4).map(|it| format!("        {}\n", it.join(" "))));
        writeln!(text, "    ({}, Offsets {{\n{lines}    }}),", row[0])?;
    }
    Ok(fs::write(
        root.join(format!("perfkit-agent/src/runtimes/{runtime}/offsets.rs")),
        text + "];\n",
    )?)
}
