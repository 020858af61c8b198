//! Phases as HiTune writes them: `<phase>` elements, which need no root.

use anyhow::{Result, anyhow};
use roxmltree::{Document, Error, Node, ParsingOptions};

use super::entry::{Entry, Placed, fault, line};

const ALLOWED: &str = "each <phase> holds one <phasename>, <stack> and <functions>, with only text";
/// Put around every file. It adds no line, so that lines keep their numbers.
const ROOT: &str = "perfkit-phases";
/// The parser recurses, so this also bounds its stack.
const MAX_NODES: u32 = 4000;

pub fn entries(source: &str) -> Result<Vec<Entry>> {
    // The declaration cannot stand inside an element.
    let declaration = source.find("?>").filter(|_| source.trim_start().starts_with("<?xml"));
    let (head, body) = source.split_at(declaration.map_or(0, |at| at + 2));
    let lines = "\n".repeat(line(head, head.len()) - 1);
    let wrapped = format!("<{ROOT}>{lines}{body}</{ROOT}>");
    let options = ParsingOptions { allow_dtd: false, nodes_limit: MAX_NODES, ..Default::default() };
    let document = Document::parse_with_options(&wrapped, options)
        .map_err(|error| malformed(&wrapped, &error))?;
    let place = |node: Node| (node.range().start + source.len() + ROOT.len() + 3) - wrapped.len();
    let mut entries = Vec::new();
    for phase in document.descendants().filter(|node| node.has_tag_name("phase")) {
        let mut entry = Entry { at: place(phase), ..Entry::default() };
        for child in phase.children().filter(Node::is_element) {
            let stray = child.first_element_child();
            let texts = child.children().filter(Node::is_text).filter_map(|node| node.text());
            let placed = Placed { text: texts.collect(), at: place(child) };
            let is_new = match child.tag_name().name() {
                "phasename" => entry.name.replace(placed).is_none(),
                "stack" => entry.stack.replace(placed).is_none(),
                "functions" => entry.functions.replace(split(&placed)).is_none(),
                _ => false,
            };
            if let Some(stray) = if is_new { stray } else { Some(child) } {
                let cause = format!("unexpected <{}>; {ALLOWED}", stray.tag_name().name());
                return Err(fault(source, place(stray), cause));
            }
        }
        entries.push(entry);
    }
    Ok(entries)
}

fn split(list: &Placed) -> Vec<Placed> {
    list.text.split(',').map(|text| Placed { text: text.into(), at: list.at }).collect()
}

fn malformed(wrapped: &str, error: &Error) -> anyhow::Error {
    const ENTITIES: &str = "the only entities are &lt; &gt; &amp; &apos; and &quot;";
    let row = error.pos().row as usize;
    let is_doctype = wrapped.lines().nth(row - 1).is_some_and(|it| it.contains("<!DOCTYPE"));
    let cause = match error {
        Error::NodesLimitReached => {
            return anyhow!(
                "it has over {MAX_NODES} elements and texts; use fewer phases, or TOML"
            );
        }
        _ if is_doctype => format!("a DOCTYPE is not allowed; {ENTITIES}"),
        Error::UnknownEntityReference(name, _) => format!("unknown entity &{name}; {ENTITIES}"),
        Error::MalformedEntityReference(_) => format!("a lone & must be &amp; {ENTITIES}"),
        Error::UnexpectedCloseTag(open, close, _) if open == ROOT => {
            format!("</{close}> closes nothing; {ALLOWED}")
        }
        Error::UnexpectedCloseTag(open, ..) => format!("<{open}> is not closed; {ALLOWED}"),
        // Its column would count the added root.
        _ => {
            let reason = error.to_string().replace(&format!(" at {}", error.pos()), "");
            format!("malformed XML: {reason}; {ALLOWED}, in which < is written &lt;")
        }
    };
    let is_at_end = matches!(error, Error::UnexpectedEndOfStream | Error::UnclosedRootNode);
    anyhow!("line {}: {cause}", if is_at_end { wrapped.lines().count() } else { row })
}
