//! `perfkit top`, in a real terminal.

use crate::harness::{Lab, Process};

/// A tmux server of the test's own, with `top` in its one pane.
struct Terminal<'a> {
    lab: &'a Lab,
    server: Process,
}

impl<'a> Terminal<'a> {
    fn running_top(lab: &'a Lab, flags: &str) -> Self {
        let top = format!("sh -c 'echo $$ > pid; exec perfkit top {flags}'");
        let script =
            "echo \"status $?\"; stty -g | cmp - modes && echo same modes; echo over; read x";
        lab.write("pane.sh", &format!("echo earlier text; stty -g > modes; {top}; {script}"));
        let server = lab.start("tmux -f /dev/null -S socket -D");
        server.wait_until("tmux listens", || lab.has("socket"));
        lab.run("tmux -S socket new-session -d -x 120 -y 30 sh pane.sh");
        Self { lab, server }
    }

    fn press(&self, keys: &str) {
        self.lab.run(&format!("tmux -S socket send-keys {keys}"));
    }

    /// Waits until there is a `heading`, and the line below it has `text`.
    fn shows(&self, heading: &str, text: &str) -> String {
        let mut screen = String::new();
        self.server.wait_until(&format!("{text} is below {heading}"), || {
            screen = self.lab.run("sleep 0.05; tmux -S socket capture-pane -p").stdout;
            let below = screen.lines().skip_while(|line| !line.contains(heading)).nth(1);
            let is_there = below.is_some_and(|line| line.contains(text));
            assert!(is_there || !screen.contains("\nover\n"), "{screen}");
            is_there
        });
        screen
    }

    fn is_restored(&self) {
        let screen = self.shows("same modes", "over");
        assert!(screen.starts_with("earlier text\nstatus 0\n"), "{screen}");
        let modes = self.lab.run("tmux -S socket display -p '#{alternate_on} #{cursor_flag}'");
        assert_eq!(modes.stdout, "0 1\n");
    }
}

#[test]
fn top_shows_the_hot_function_first_and_restores_the_terminal() {
    let Some(lab) = Lab::with("split", &["tmux"]) else { return };
    // Its first round in `heavy` outlasts the test.
    let load = lab.start("./split 6000000");
    let terminal = Terminal::running_top(&lab, &format!("-p {}", load.pid()));
    assert!(terminal.shows("Function", " heavy ").contains(" lost since the start"));
    terminal.press("Enter");
    terminal.shows("Callers of heavy", " main");
    terminal.press("p");
    terminal.shows("Process", &load.pid().to_string());
    terminal.press("Enter s");
    assert!(terminal.shows("Total▾", "%").contains(&format!("of split ({})", load.pid())));
    terminal.press("q");
    terminal.is_restored();
}

#[test]
fn top_restores_the_terminal_after_a_signal() {
    for signal in ["TERM", "HUP"] {
        let Some(lab) = Lab::new(&["tmux"]) else { return };
        let terminal = Terminal::running_top(&lab, "");
        terminal.shows("perfkit top:", "lost");
        lab.run(&format!("kill -{signal} $(cat pid)"));
        terminal.is_restored();
    }
}

#[test]
fn top_needs_a_terminal() {
    let Some(lab) = Lab::for_any_user(&[]) else { return };
    lab.attempt("perfkit top").expect_error(&["needs a terminal", "perfkit agent --stdout"]);
}
