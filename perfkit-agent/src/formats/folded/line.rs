//! The parts of one line: its names, and the number that ends it.

/// A number of samples. FlameGraph and inferno take fractions too.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(u64),
    Fraction(f64),
}

impl Number {
    pub fn parse(text: &str) -> Option<Self> {
        let zeros = text.split_once('.').filter(|(_, rest)| rest.bytes().all(|it| it == b'0'));
        if let Ok(whole) = zeros.map_or(text, |(whole, _)| whole).parse() {
            return Some(Self::Whole(whole));
        }
        // Perl and awk print large and small numbers with an exponent.
        let number: f64 =
            text.parse().ok().filter(|_| text.starts_with(|it: char| it.is_ascii_digit()))?;
        let is_whole = number.fract() == 0.0;
        (number < u64::MAX as f64).then_some(if is_whole {
            Self::Whole(number as u64)
        } else {
            Self::Fraction(number)
        })
    }
}

/// What comes before the last number, which may be nothing, and that number.
pub fn split(line: &str) -> Option<(&str, Number)> {
    let (names, number) = line.trim_end().rsplit_once([' ', '\t'])?;
    Some((names.trim_end(), Number::parse(number)?))
}

/// A comm may start with `#` too.
pub fn is_comment(line: &str) -> bool {
    let is_stack = |(names, _): (&str, Number)| match names.split_once(';') {
        Some((comm, frames)) => !comm.contains(": ") && !frames.starts_with(' '),
        None => !names.contains([' ', ':', '=']) && names != "#",
    };
    line.starts_with('#') && !split(line).is_some_and(is_stack)
}

/// Much other text ends in a fraction, so that takes frames too.
pub fn is_typical(line: &str) -> bool {
    has_frames(line) || matches!(split(line), Some((names, Number::Whole(_))) if !names.is_empty())
}

pub fn has_frames(line: &str) -> bool {
    split(line).is_some_and(|(names, _)| names.contains(';'))
}
