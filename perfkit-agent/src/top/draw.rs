//! The screen: two lines of totals, the list, and the keys.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::Layout;
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;
use ratatui::widgets::{Row, Table, TableState};

use super::view::{List, Order, View};
use crate::analysis::percent;
use crate::render::{printable, shortened};

const KEYS: &str = "↑↓ move   Enter open   Esc back   p processes   s sort   q quit";
const LONGEST_NAME: usize = 1000;

pub fn draw(frame: &mut Frame<'_>, view: &View) {
    let [title, losses, list, keys] =
        Layout::vertical([Length(1), Length(1), Fill(1), Length(1)]).areas(frame.area());
    frame.render_widget(Line::from(headline(view)).bold(), title);
    frame.render_widget(Line::from(shortfall(view)), losses);
    frame.render_widget(Line::from(KEYS).dim(), keys);

    let (name, detail) = match &view.list {
        List::Functions => ("Function".into(), "Module"),
        List::Processes => ("Process".into(), "Pid"),
        List::Callers(path) => (format!("Callers of {}", shown(&path.join(" ← "))), ""),
    };
    let own = if view.list == List::Functions { "Self" } else { "" };
    let order = if own.is_empty() && view.order == Order::Own { Order::Total } else { view.order };
    let mark = |text: &str, by| format!("{text}{}", if by == order { "▾" } else { "" });
    let header = [
        mark(own, Order::Own),
        mark("Total", Order::Total),
        mark(&name, Order::Name),
        detail.into(),
    ];
    let share = |weight| format!("{:5.1}%", percent(weight, view.all.weight));
    let cursor = view.cursor.unwrap_or(0);
    let rows = view.rows.iter().take(cursor + usize::from(list.height)).map(|row| {
        let detail = row.pid.map_or_else(|| shown(&row.module), |pid| pid.to_string());
        Row::new([
            row.own.map(share).unwrap_or_default(),
            share(row.total),
            shown(&row.name),
            detail,
        ])
    });
    let table = Table::new(rows, [Length(7), Length(7), Fill(3), Fill(1)])
        .header(Row::new(header).bold())
        .row_highlight_style(Style::new().reversed());
    frame.render_stateful_widget(table, list, &mut TableState::new().with_selected(cursor));
}

fn headline(view: &View) -> String {
    let of = view.process.as_ref().map_or_else(String::new, |process| {
        format!(" of {} ({})", shown(&process.name), process.pid.unwrap_or(0))
    });
    format!("perfkit top: {} samples{of} in the last {:.0} s", view.all.count, view.seconds())
}

fn shortfall(view: &View) -> String {
    let reasons = view.lost.iter().map(|(reason, count)| format!(", {count} {reason}"));
    let (lost, reasons) = (view.lost.values().sum::<u64>(), String::from_iter(reasons));
    format!("{} truncated; {lost} lost since the start{reasons}", view.truncated)
}

fn shown(name: &str) -> String {
    printable(&shortened(name, LONGEST_NAME)).into()
}

#[cfg(test)]
mod tests {
    use ratatui::Terminal;
    use ratatui::backend::TestBackend;

    use super::*;
    use crate::profile::example;

    #[test]
    fn losses_show_and_names_stay_text_on_a_screen_of_any_size() {
        let view = View::of(example(&[("a;\x1b]0\x07\u{9b}2J\n", 3)]).with_loss("missed", 4));
        let screens = [(0, 0), (3, 2), (100, 9)].map(|(width, height)| {
            let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
            let frame = terminal.draw(|frame| draw(frame, &view)).unwrap();
            String::from_iter(frame.buffer.content.iter().map(|cell| cell.symbol()))
        });
        for text in ["\\u{1b}]0\\u{7}\\u{9b}2J\\n", "4 lost since the start, 4 missed"] {
            assert!(screens[2].contains(text), "{}", screens[2]);
        }
    }
}
