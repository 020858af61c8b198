//! Where the lines and the classes of a script are.
//!
//! V8 keeps neither: it counts lines on demand, and a backtrace takes a method's class from its
//! receiver. So the source is scanned once, for no more than its brackets and the word `class`.

const MAX_LINES: usize = 1 << 20;
const MAX_DEPTH: usize = 1 << 12;
const MAX_CHANGES: usize = 1 << 17;
const MAX_WORD: usize = 256;
/// Of all classes.
const MAX_NAME_BYTES: usize = 256 << 10;
/// After these a slash starts a regular expression, and after any other word it divides.
const OPERATORS: [&str; 13] = [
    "await",
    "case",
    "delete",
    "do",
    "else",
    "in",
    "instanceof",
    "new",
    "of",
    "return",
    "typeof",
    "void",
    "yield",
];

/// Positions count UTF-16 code units.
#[derive(Default)]
pub struct Source {
    /// Where each line but the first starts.
    lines: Vec<u32>,
    /// From each position on, the class whose body it is directly in.
    changes: Vec<(u32, Option<u32>)>,
    classes: Vec<Box<str>>,
}

impl Source {
    #[cfg(any(test, feature = "fuzz"))]
    pub fn of(units: impl Iterator<Item = u16>) -> Self {
        let mut scanner = Scanner::default();
        scanner.feed(&Vec::from_iter(units));
        scanner.finish()
    }

    /// From 1, or 0 if there are too many before it.
    pub fn line(&self, position: u32) -> u32 {
        let before = self.lines.partition_point(|&start| start <= position);
        if before == MAX_LINES { 0 } else { before as u32 + 1 }
    }

    /// The class of a function that starts at a position.
    pub fn class(&self, position: u32) -> Option<&str> {
        let earlier = &self.changes[..self.changes.partition_point(|it| it.0 <= position)];
        Some(&self.classes[earlier.last()?.1? as usize])
    }

    pub fn bytes(&self) -> usize {
        let names: usize = self.classes.iter().map(|name| name.len() + size_of_val(name)).sum();
        size_of_val(&*self.lines) + size_of_val(&*self.changes) + names
    }
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Code,
    /// After a slash in code.
    Slash,
    LineComment,
    Comment,
    Quoted(u8),
    Template,
    Pattern {
        in_set: bool,
    },
}

#[derive(Clone, Copy, PartialEq)]
enum Open {
    /// With what closes it.
    Bracket(u8),
    /// The `${` of a template.
    Substitution,
    Class(u32),
}

/// A class whose body has not begun.
struct Heading {
    depth: usize,
    name: String,
    /// Whether nothing has followed the keyword yet.
    is_bare: bool,
}

#[derive(Default)]
pub struct Scanner {
    source: Source,
    position: u32,
    state: State,
    /// The last character, or 0 if that has been used up.
    previous: u8,
    after_return: bool,
    word: Vec<u16>,
    /// The last word, and the last sign after it or 0.
    last_word: Vec<u16>,
    last_sign: u8,
    /// Whether that sign came right after the word.
    follows_word: bool,
    open: Vec<Open>,
    headings: Vec<Heading>,
    name_bytes: usize,
    /// Whether a slash was taken for the wrong thing, or a limit is reached.
    is_lost: bool,
}

fn is(word: &[u16], text: &str) -> bool {
    word.len() == text.len()
        && word.iter().zip(text.bytes()).all(|(&unit, byte)| unit == u16::from(byte))
}

impl Scanner {
    pub fn feed(&mut self, units: &[u16]) {
        for &unit in units {
            self.position = self.position.saturating_add(1);
            let character = match unit {
                0x0d | 0x2028 | 0x2029 => b'\n',
                0xa0 | 0xfeff => b' ',
                0x80.. => b'_',
                _ => unit as u8,
            };
            if character == b'\n' {
                self.break_line(unit);
            }
            self.after_return = unit == 0x0d;
            let previous = std::mem::replace(&mut self.previous, character);
            self.step(unit, character, previous);
        }
    }

    /// Brackets that do not match put all classes in doubt.
    pub fn finish(mut self) -> Source {
        if self.is_lost || !self.open.is_empty() {
            (self.source.changes, self.source.classes) = Default::default();
        }
        self.source.lines.shrink_to_fit();
        self.source
    }

    fn break_line(&mut self, unit: u16) {
        let lines = &mut self.source.lines;
        if self.after_return && unit == 0x0a {
            lines.pop_if(|start| *start == self.position - 1);
        }
        lines.extend((lines.len() < MAX_LINES).then_some(self.position));
    }

    fn step(&mut self, unit: u16, character: u8, previous: u8) {
        self.state = match (self.state, character) {
            (State::Code, _) => return self.code(unit, character, previous),
            (State::Slash, b'/') => State::LineComment,
            (State::Slash, b'*') => {
                self.previous = 0;
                State::Comment
            }
            (State::Slash, _) => {
                let divides = match self.last_sign {
                    0 => !OPERATORS.iter().any(|word| is(&self.last_word, word)),
                    sign => b")]\"+".contains(&sign),
                };
                self.sign(if divides { b'/' } else { b'"' });
                self.state = if divides { State::Code } else { State::Pattern { in_set: false } };
                return self.step(unit, character, 0);
            }
            (State::LineComment, b'\n') => State::Code,
            (State::Comment, b'/') if previous == b'*' => State::Code,
            (State::LineComment | State::Comment, _) => return,
            _ if previous == b'\\' => {
                // A line may be continued with two characters.
                self.previous = if unit == 0x0d { b'\\' } else { 0 };
                return;
            }
            (State::Quoted(quote), _) if character == quote => State::Code,
            (State::Quoted(_) | State::Pattern { .. }, b'\n') if unit < 0x80 => State::Code,
            (State::Template, b'`') => State::Code,
            (State::Template, b'{') if previous == b'$' => {
                self.sign(b'{');
                self.push(Open::Substitution);
                State::Code
            }
            (State::Pattern { in_set: false }, b'/') => State::Code,
            (State::Pattern { .. }, b'[' | b']') => State::Pattern { in_set: character == b'[' },
            _ => return,
        };
    }

    fn code(&mut self, unit: u16, character: u8, previous: u8) {
        if (self.position, previous, character) == (2, b'#', b'!') {
            self.state = State::LineComment;
            return self.word.clear();
        }
        if character.is_ascii_alphanumeric() || matches!(character, b'_' | b'$' | b'#') {
            return self.word.extend((self.word.len() < MAX_WORD).then_some(unit));
        }
        if !self.word.is_empty() {
            self.end_word();
        }
        match character {
            ..=b' ' => {}
            b'/' => self.state = State::Slash,
            b'"' | b'\'' | b'`' => {
                self.state =
                    if character == b'`' { State::Template } else { State::Quoted(character) };
                self.sign(b'"');
            }
            b'{' => {
                let heading = self.headings.pop_if(|it| it.depth == self.open.len());
                let open = match heading.filter(|it| !it.name.is_empty()) {
                    Some(Heading { name, .. }) if !self.is_lost => {
                        self.name_bytes += name.len();
                        self.is_lost = self.name_bytes > MAX_NAME_BYTES;
                        self.source.classes.push(name.into());
                        Open::Class(self.source.classes.len() as u32 - 1)
                    }
                    _ => Open::Bracket(b'}'),
                };
                self.sign(character);
                self.push(open);
            }
            b'(' | b'[' => {
                self.sign(character);
                self.push(Open::Bracket(if character == b'(' { b')' } else { b']' }));
            }
            b')' | b']' | b'}' => {
                self.sign(character);
                self.close(character);
            }
            // Only after `++` does a slash divide.
            b'+' if previous != b'+' => self.sign(b'-'),
            _ => self.sign(character),
        }
    }

    fn end_word(&mut self) {
        if let Some(heading) = self.headings.last_mut().filter(|it| it.is_bare) {
            heading.is_bare = false;
            if !is(&self.word, "extends") {
                heading.name = String::from_utf16_lossy(&self.word);
            }
        } else if is(&self.word, "class")
            && self.last_sign != b'.'
            && self.headings.len() < MAX_DEPTH
        {
            // A class without a name takes that of the variable that it is assigned to.
            let is_assigned = self.last_sign == b'=' && self.follows_word;
            let name = String::from_utf16_lossy(if is_assigned { &self.last_word } else { &[] });
            self.headings.push(Heading { depth: self.open.len(), name, is_bare: true });
        }
        std::mem::swap(&mut self.word, &mut self.last_word);
        self.word.clear();
        self.last_sign = 0;
    }

    /// A `class` that any sign but a brace follows is the name of a property.
    fn sign(&mut self, sign: u8) {
        self.headings.pop_if(|heading| heading.is_bare);
        self.follows_word = std::mem::replace(&mut self.last_sign, sign) == 0;
    }

    fn push(&mut self, open: Open) {
        self.is_lost |= self.open.len() == MAX_DEPTH;
        self.open.extend((!self.is_lost).then_some(open));
        self.note_class();
    }

    fn close(&mut self, bracket: u8) {
        match self.open.pop() {
            Some(Open::Bracket(expected)) if expected == bracket => {}
            Some(Open::Class(_)) if bracket == b'}' => {}
            Some(Open::Substitution) if bracket == b'}' => {
                (self.state, self.last_sign) = (State::Template, b'"');
            }
            _ => self.is_lost = true,
        }
        self.headings.pop_if(|heading| heading.depth > self.open.len());
        self.note_class();
    }

    fn note_class(&mut self) {
        let class =
            if let Some(&Open::Class(class)) = self.open.last() { Some(class) } else { None };
        let changes = &mut self.source.changes;
        if changes.last().and_then(|change| change.1) != class {
            self.is_lost |= changes.len() == MAX_CHANGES;
            changes.extend((!self.is_lost).then_some((self.position, class)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Source;

    /// The class of each function whose name is `f`.
    fn classes(text: &str) -> Vec<String> {
        let source = Source::of(text.encode_utf16());
        let class = |(at, _)| source.class(text[..=at].encode_utf16().count() as u32);
        text.match_indices("f(").map(|it| class(it).unwrap_or("-").into()).collect()
    }

    #[test]
    fn only_the_members_of_a_class_have_it() {
        let text = "class A extends mix({ f() {} }) { f() { function f() {} return class Größe { f() {} } }
            x = call(function f() {}); static async *f() {} }
            const B = class extends A { get f() {} }, o = { class: { f() {} } };
            o.class
            if (a == class { f() {} }) { function f() {} }";
        assert_eq!(classes(text), ["-", "A", "-", "Größe", "-", "A", "B", "-", "-", "-"]);
    }

    #[test]
    fn strings_comments_and_patterns_hide_their_brackets() {
        for noise in [
            r#"'}\'' + "{\\""#,
            "`} ${ { a: `${'}'}` } } \\${ $`",
            "/* } **/ 1 // }\n",
            r"x.split(/[/}]\/'/g)",
            "typeof /}/, (1) / 2 + '/' + a[0] / b++ / '}'",
            "'\\\r\n}'",
        ] {
            assert_eq!(
                classes(&format!("#!/a '\nclass A {{ g() {{ {noise} }} f() {{}} }}")),
                ["A"],
                "{noise}"
            );
        }
    }

    #[test]
    fn a_source_that_is_misread_has_no_classes() {
        assert_eq!(classes("class A { g() { if (a) /}/.test(b) } f() {} }"), ["-"]);
    }

    #[test]
    fn every_kind_of_line_break_counts_once() {
        let source = Source::of("a\nb\r\nc\rd\u{2028}e".encode_utf16());
        assert_eq!([0, 2, 4, 5, 7, 9].map(|at| source.line(at)), [1, 2, 2, 3, 4, 5]);
    }
}
