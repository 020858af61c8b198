//! Literals, identifiers and lists in Trino's SQL.

/// A string literal. What a terminal would not show is escaped, so that printed SQL can be pasted.
pub fn text(value: &str) -> String {
    let is_plain = |it: char| it == ' ' || it.is_ascii_graphic() || it.is_alphanumeric();
    let quoted = value.replace('\'', "''");
    if quoted.chars().all(is_plain) {
        return format!("'{quoted}'");
    }
    let escaped = quoted.chars().map(|character| match character {
        '\\' => r"\\".into(),
        plain if is_plain(plain) => plain.to_string(),
        other => format!(r"\+{:06X}", u32::from(other)),
    });
    format!("U&'{}'", String::from_iter(escaped))
}

/// A quoted identifier.
pub fn name(value: &str) -> String {
    format!("\"{}\"", value.replace('"', "\"\""))
}

/// The terms with `separator` between them.
pub fn joined(terms: impl IntoIterator<Item = String>, separator: &str) -> String {
    Vec::from_iter(terms).join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_ends_its_quotes() {
        assert_eq!(text(r"it's \ é' OR '1"), r"'it''s \ é'' OR ''1'");
        assert_eq!(text("a\\'\n🔥"), r"U&'a\\''\+00000A\+01F525'");
        assert_eq!(name(r#"a"."b"#), r#""a"".""b""#);
    }
}
