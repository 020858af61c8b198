//! Prints a benchmark's figures and targets as Markdown tables.

/// Rows of cells, the first being the header.
pub struct Table(Vec<Vec<String>>);

impl Table {
    pub fn new<'a>(header: impl IntoIterator<Item = &'a str>) -> Self {
        Self(vec![header.into_iter().map(String::from).collect()])
    }

    /// A table for `at_most`.
    pub fn of_targets() -> Self {
        Self::new(["target", "measured", "at most", "result"])
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.0.push(cells.into_iter().collect());
    }

    /// Adds a row of figures. `None` is one that does not apply, or could not be measured.
    pub fn figures(&mut self, name: &str, values: impl IntoIterator<Item = Option<f64>>) {
        self.0.push([name.to_owned()].into_iter().chain(values.into_iter().map(figure)).collect());
    }

    /// Adds a target, and whether it was met.
    pub fn at_most(&mut self, name: &str, measured: Option<f64>, limit: f64) {
        let result = match measured {
            Some(measured) if measured <= limit => "met",
            Some(_) => "MISSED",
            None => "not measured",
        };
        self.0.push(vec![name.into(), figure(measured), limit.to_string(), result.into()]);
    }

    pub fn all_met(&self) -> bool {
        self.0[1..].iter().all(|row| row.last().is_some_and(|result| result == "met"))
    }

    pub fn print(&self) {
        let width = |column: usize| self.0.iter().map(|row| row[column].chars().count()).max();
        let widths: Vec<_> = (0..self.0[0].len()).filter_map(width).collect();
        let rule = widths.iter().map(|&width| "-".repeat(width)).collect();
        for row in [&self.0[0], &rule].into_iter().chain(&self.0[1..]) {
            for (column, (cell, width)) in row.iter().zip(&widths).enumerate() {
                if column == 0 { print!("| {cell:<width$} ") } else { print!("| {cell:>width$} ") }
            }
            println!("|");
        }
        println!();
    }
}

/// The middle value, which one disturbed round does not move.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied()
}

/// About three significant digits.
fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".into(),
        Some(value) if value >= 100.0 || value == 0.0 => format!("{value:.0}"),
        Some(value) if value >= 10.0 => format!("{value:.1}"),
        Some(value) if value >= 1.0 => format!("{value:.2}"),
        Some(value) => format!("{value:.3}"),
    }
}
