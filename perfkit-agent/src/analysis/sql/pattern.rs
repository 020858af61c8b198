//! Rust's regular expressions as Trino's.
//!
//! The dialects differ in `$`, `.`, `\w`, `\b`, case folding and the syntax of classes. So a pattern
//! is parsed here, and printed with nothing but listed characters, groups and counts.

use anyhow::{Context, Result, bail};
use regex::Regex;
use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Look, Repetition};

use super::{joined, text};

const NEVER: &str = r"(?:\zx)";

/// A condition that holds where `pattern` matches in the SQL expression `subject`.
pub fn is_match(subject: &str, pattern: &Regex) -> Result<String> {
    let translated = translate(pattern.as_str())
        .with_context(|| format!("cannot run the pattern `{pattern}` on Trino"))?;
    if translated.is_empty() {
        return Ok("true".into());
    }
    Ok(format!("regexp_like({subject}, {})", text(&translated)))
}

fn translate(pattern: &str) -> Result<String> {
    print(&regex_syntax::parse(pattern)?)
}

fn print(hir: &Hir) -> Result<String> {
    let each = |parts: &[Hir]| parts.iter().map(print).collect::<Result<Vec<_>>>();
    Ok(match hir.kind() {
        HirKind::Empty => String::new(),
        HirKind::Literal(bytes) => str::from_utf8(&bytes.0)?.chars().map(character).collect(),
        HirKind::Class(Class::Unicode(set)) => class(set),
        HirKind::Class(Class::Bytes(set)) => {
            class(&set.to_unicode_class().context("it matches bytes that are not text")?)
        }
        HirKind::Look(look) => assertion(*look)?,
        HirKind::Repetition(repetition) => repeated(repetition)?,
        HirKind::Capture(capture) => print(&capture.sub)?,
        HirKind::Concat(parts) => each(parts)?.concat(),
        HirKind::Alternation(parts) => format!("(?:{})", each(parts)?.join("|")),
    })
}

/// Greed does not change whether there is a match.
fn repeated(Repetition { min, max, sub, .. }: &Repetition) -> Result<String> {
    let count = match (min, max) {
        (0, None) => "*".into(),
        (1, None) => "+".into(),
        (_, None) => format!("{{{min},}}"),
        (_, Some(max)) => format!("{{{min},{max}}}"),
    };
    Ok(format!("(?:{}){count}", print(sub)?))
}

fn character(character: char) -> String {
    match character {
        '\\' | '.' | '+' | '*' | '?' | '(' | ')' | '|' | '[' | ']' | '{' | '}' | '^' | '$'
        | '&' | '-' => format!(r"\{character}"),
        _ if character.is_ascii_control() => format!(r"\x{:02x}", u32::from(character)),
        _ => character.into(),
    }
}

fn class(set: &ClassUnicode) -> String {
    let mut others = set.clone();
    others.negate();
    let is_negated = (1..set.ranges().len()).contains(&others.ranges().len());
    let (sign, listed) = if is_negated { ("^", &others) } else { ("", set) };
    let ranges = listed.iter().map(|range| match (range.start(), range.end()) {
        (start, end) if start == end => character(start),
        (start, end) => format!("{}-{}", character(start), character(end)),
    });
    if set.ranges().is_empty() { NEVER.into() } else { format!("[{sign}{}]", joined(ranges, "")) }
}

fn assertion(look: Look) -> Result<String> {
    // For each way to match, whether a word's character comes before, and whether one comes after.
    let (start, end) = ((Some(false), Some(true)), (Some(true), Some(false)));
    let ways = match look {
        Look::Start => return Ok(r"\A".into()),
        Look::End => return Ok(r"\z".into()),
        Look::StartLF => return Ok(r"(?<![^\x0a])".into()),
        Look::EndLF => return Ok(r"(?![^\x0a])".into()),
        Look::StartCRLF | Look::EndCRLF => bail!("Trino has no flag R; leave it out"),
        Look::WordAscii | Look::WordUnicode => vec![start, end],
        Look::WordAsciiNegate | Look::WordUnicodeNegate => {
            vec![(Some(true), Some(true)), (Some(false), Some(false))]
        }
        Look::WordStartAscii | Look::WordStartUnicode => vec![start],
        Look::WordEndAscii | Look::WordEndUnicode => vec![end],
        Look::WordStartHalfAscii | Look::WordStartHalfUnicode => vec![(Some(false), None)],
        Look::WordEndHalfAscii | Look::WordEndHalfUnicode => vec![(None, Some(false))],
    };
    let is_ascii = regex_syntax::hir::LookSet::singleton(look).contains_word_ascii();
    let word = translate(if is_ascii { r"(?-u:\w)" } else { r"\w" })?;
    let side = |way: &str, is_word: Option<bool>| {
        is_word.map_or(String::new(), |it| format!("(?{way}{}{word})", if it { '=' } else { '!' }))
    };
    let ways = ways.into_iter().map(|(before, after)| side("<", before) + &side("", after));
    Ok(format!("(?:{})", joined(ways, "|")))
}

#[cfg(test)]
mod tests {
    use super::translate;

    #[test]
    fn what_the_dialects_read_differently_is_spelled_out() {
        for (pattern, expected) in [
            ("^a.$", r"\Aa[^\x0a]\z"),
            ("(?i)k", "[Kk\u{212a}]"),
            ("[a-f--c[:digit:]]", "[a-bd-f]"),
            (r"(?P<n>a\.b)++", r"(?:(?:a\.b)+)+"),
            (r"[\&\]^-]{2,}", r"(?:[\&\-\]-\^]){2,}"),
            (r"(?-u:\<)é", "(?:(?<![0-9A-Z_a-z])(?=[0-9A-Z_a-z]))é"),
            ("[a&&b]", r"(?:\zx)"),
        ] {
            assert_eq!(translate(pattern).unwrap(), expected);
        }
    }

    #[test]
    fn what_has_no_translation_is_refused() {
        assert!(translate("(?mR)^a").unwrap_err().to_string().contains("flag R"));
    }
}
