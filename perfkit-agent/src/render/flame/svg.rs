//! Draws placed blocks as one SVG file. It knows nothing of what their colours and notes mean.

use std::borrow::Cow;
use std::io::{self, Write};

use super::colour::Colour;
use super::tree::Block;
use crate::render::text::{Xml, printable, shortened};

const WIDTH: usize = 1200;
const MARGIN: usize = 12;
const SPAN: f64 = (WIDTH - 2 * MARGIN) as f64;
const ROW: usize = 17;
/// The advance of a monospaced font at the size that `flame.css` gives to labels.
const GLYPH: f64 = 6.65;
/// Between a block's edges and its label.
const PADDING: f64 = 3.0;
/// Between neighbours, which may have the same shade. Narrow blocks give up less.
const GAP: f64 = 0.8;
/// Generic C++ and Rust names run to many kilobytes.
const MAX_NAME: usize = 1000;

pub struct Picture<'a> {
    pub title: &'a str,
    /// Lines under the title.
    pub notes: Vec<String>,
    /// Lines under those, in a colour that stands out.
    pub warnings: Vec<String>,
    pub legend: Vec<(&'a str, Colour)>,
    /// In the order of the layout.
    pub frames: Vec<Painted<'a>>,
}

pub struct Painted<'a> {
    pub block: Block,
    pub name: Cow<'a, str>,
    /// Follows the name in the tooltip, in parentheses. It must hold none itself.
    pub detail: String,
    pub fill: Colour,
}

impl Picture<'_> {
    pub fn draw(&self, out: &mut impl Write) -> io::Result<()> {
        let rows = self.frames.iter().map(|frame| frame.block.depth + 1).max().unwrap_or(0);
        let floor = 46 + (self.notes.len() + self.warnings.len() + rows) * ROW;
        let height = floor + if rows == 0 { 0 } else { 50 };
        writeln!(out, r#"<?xml version="1.0" encoding="UTF-8"?>"#)?;
        writeln!(
            out,
            r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}">"#
        )?;
        writeln!(out, "<style>\n{}</style>", include_str!("flame.css"))?;
        writeln!(out, r#"<rect id="page" width="100%" height="100%" fill="white"/>"#)?;
        self.header(out)?;
        if let Some(root) = self.frames.first() {
            writeln!(
                out,
                r#"<g id="frames" data-left="{MARGIN}" data-span="{SPAN}" data-gap="{GAP}" data-glyph="{GLYPH}" data-padding="{PADDING}">"#
            )?;
            let scale = SPAN / root.block.weight as f64;
            self.frames.iter().try_for_each(|frame| frame.draw(out, scale, floor))?;
            writeln!(out, "</g>")?;
            self.footer(out, floor)?;
            writeln!(out, "<script><![CDATA[\n{}]]></script>", include_str!("flame.js"))?;
        }
        writeln!(out, "</svg>")
    }

    fn header(&self, out: &mut impl Write) -> io::Result<()> {
        let title = shortened(self.title, 80);
        writeln!(out, r#"<text id="heading" x="{MARGIN}" y="28">{}</text>"#, Xml(&title))?;
        let notes = self.notes.iter().map(|text| ("note", text));
        let warnings = self.warnings.iter().map(|text| ("warning", text));
        for (index, (class, text)) in notes.chain(warnings).enumerate() {
            let (y, text) = (48 + index * ROW, shortened(text, 180));
            writeln!(out, r#"<text class="{class}" x="{MARGIN}" y="{y}">{}</text>"#, Xml(&text))?;
        }
        Ok(())
    }

    fn footer(&self, out: &mut impl Write, floor: usize) -> io::Result<()> {
        let (mut x, y) = (MARGIN, floor + 9);
        for (name, fill) in &self.legend {
            write!(out, r#"<rect x="{x}" y="{y}" width="11" height="11" rx="2" fill="{fill}"/>"#)?;
            let (left, base) = (x + 16, y + 10);
            writeln!(out, r#"<text class="note" x="{left}" y="{base}">{}</text>"#, Xml(name))?;
            x += 32 + name.len() * 7;
        }
        writeln!(out, r#"<text id="status" x="{MARGIN}" y="{}"/>"#, floor + 39)
    }
}

impl Painted<'_> {
    fn draw(&self, out: &mut impl Write, scale: f64, floor: usize) -> io::Result<()> {
        let Block { depth, start, weight, .. } = self.block;
        let (x, slot) = (MARGIN as f64 + start as f64 * scale, weight as f64 * scale);
        let width = slot - GAP.min(slot / 8.0);
        let (y, height, fill) = (floor - (depth + 1) * ROW, ROW - 1, self.fill);
        let name = printable(&self.name);
        let name = shortened(&name, MAX_NAME);
        write!(out, r#"<g data-start="{start}" data-weight="{weight}">"#)?;
        write!(out, "<title>{} ({})</title>", Xml(&name), Xml(&self.detail))?;
        write!(
            out,
            r#"<rect x="{x:.2}" y="{y}" width="{width:.2}" height="{height}" fill="{fill}"/>"#
        )?;
        let room = ((width - 2.0 * PADDING) / GLYPH) as usize;
        if room >= 3 {
            let (x, y, label) = (x + PADDING, y + 12, shortened(&name, room));
            write!(out, r#"<text x="{x:.2}" y="{y}">{}</text>"#, Xml(&label))?;
        }
        writeln!(out, "</g>")
    }
}
