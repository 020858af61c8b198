//! `perfkit top`: a sink that draws on the terminal.

mod draw;
mod view;

use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result};
use log::LevelFilter;
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ratatui::crossterm::terminal::is_raw_mode_enabled;
use tokio::sync::Notify;

use crate::agent::Guarded;
use crate::agent::ShutdownGuard;
use crate::agent::{Interval, Sink};
use view::View;

/// Holds the terminal, and gives it back when dropped. After a panic, ratatui's hook does.
pub struct Screen {
    display: Display,
    stop: Arc<Notify>,
    log_level: LevelFilter,
}

/// Empty unless the terminal is held.
#[derive(Clone, Default)]
struct Display(Arc<Guarded<Option<(DefaultTerminal, View)>>>);

impl Screen {
    /// Notifies `stop` when the user quits.
    pub fn new(stop: Arc<Notify>) -> Self {
        Self { display: Display::default(), stop, log_level: log::max_level() }
    }

    pub fn open(&self) -> Result<()> {
        let terminal = ratatui::try_init().context("cannot set the terminal up")?;
        *self.display.0.lock() = Some((terminal, View::default()));
        if io::stderr().is_terminal() {
            log::set_max_level(LevelFilter::Off);
        }
        self.display.update(|_| {})?;
        let (display, guard) = (self.display.clone(), ShutdownGuard(self.stop.clone()));
        // Never joined, since it may be waiting for a key.
        let keys = std::thread::Builder::new().spawn(move || {
            let _ = display.follow_keys();
            drop(guard);
        });
        keys.context("cannot start a thread")?;
        Ok(())
    }

    pub fn sink(&self) -> Box<dyn Sink> {
        Box::new(self.display.clone())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // ratatui would panic on reporting that a terminal which has hung up has no cursor.
        if let Some((mut terminal, _)) = self.display.0.lock().take()
            && terminal.show_cursor().is_err()
        {
            std::mem::forget(terminal);
        }
        if is_held() {
            let _ = ratatui::try_restore();
        }
        log::set_max_level(self.log_level);
    }
}

/// False after a panic, whose message must stay on the screen.
fn is_held() -> bool {
    is_raw_mode_enabled().unwrap_or(false)
}

impl Display {
    fn update(&self, change: impl FnOnce(&mut View)) -> io::Result<()> {
        if let Some((terminal, view)) = self.0.lock().as_mut().filter(|_| is_held()) {
            change(view);
            terminal.draw(|frame| draw::draw(frame, view))?;
        }
        Ok(())
    }

    /// Returns when the user quits.
    fn follow_keys(&self) -> io::Result<()> {
        loop {
            let Event::Key(key) = event::read()? else {
                self.update(|_| {})?;
                continue;
            };
            match (key.code, key.modifiers.contains(KeyModifiers::CONTROL)) {
                (KeyCode::Char('q'), false) | (KeyCode::Char('c'), true) => return Ok(()),
                (KeyCode::Char('l'), true) => {
                    if let Some((terminal, _)) = &mut *self.0.lock() {
                        terminal.resize(terminal.size()?.into())?;
                    }
                    self.update(|_| {})?;
                }
                (code, _) => self.update(|view| view.press(code))?,
            }
        }
    }
}

impl Sink for Display {
    fn accept(&mut self, interval: &Arc<Interval>) -> Result<()> {
        Ok(self.update(|view| view.add(interval.clone()))?)
    }

    fn close(self: Box<Self>, _: Instant) {}
}
