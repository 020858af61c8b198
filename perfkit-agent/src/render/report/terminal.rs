//! Aligned columns that fit a terminal.

use std::io::{self, Write};

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

const GAP: &str = "  ";
/// No column of text is made narrower than this.
const MIN_TEXT: usize = 8;

#[derive(Default)]
pub struct Table {
    rows: Vec<Vec<String>>,
    /// Text stands to the left and may be cut. Numbers stand to the right.
    is_text: Vec<bool>,
}

impl Table {
    /// Takes each cell, and whether it is text.
    pub fn push(&mut self, cells: impl Iterator<Item = (String, bool)>) {
        let row;
        (row, self.is_text) = cells.unzip();
        self.rows.push(row);
    }

    pub fn write(mut self, out: &mut dyn Write, header: &[&str], limit: usize) -> io::Result<()> {
        self.is_text.resize(header.len(), false);
        self.rows.insert(
            0,
            header.iter().map(|name| name.replace("_pct", " %").replace('_', " ")).collect(),
        );
        let widest = |column: usize| self.rows.iter().map(|row| row[column].width()).max();
        let mut widths = Vec::from_iter((0..header.len()).filter_map(widest));
        let whole = widths.iter().sum::<usize>() + GAP.len() * (widths.len() - 1);
        for _ in limit..whole {
            let texts = (0..widths.len()).filter(|&it| self.is_text[it] && widths[it] > MIN_TEXT);
            // The last column holds the names that the table is about.
            let Some(column) =
                texts.max_by_key(|&it| widths[it] * if it + 1 == widths.len() { 1 } else { 3 })
            else {
                break;
            };
            widths[column] -= 1;
        }
        for row in &self.rows {
            let cells =
                row.iter().zip(&widths).zip(&self.is_text).map(|((cell, &width), &is_text)| {
                    let cell = fitted(cell, width);
                    // What pads the last column would only be trimmed.
                    let padding = " ".repeat(width.saturating_sub(cell.width()).min(1 << 10));
                    if is_text { cell + &padding } else { padding + &cell }
                });
            writeln!(out, "{}", fitted(Vec::from_iter(cells).join(GAP).trim_end(), limit))?;
        }
        Ok(())
    }
}

/// Cuts a text to a number of columns, the last of them an ellipsis.
pub fn fitted(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.into();
    }
    let mut used = 1;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used <= width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}
