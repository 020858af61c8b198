//! What the tests of unwinding require of a recording.

use super::{Lab, Recording, Stack};

/// A frequency that gives a short run enough samples to tell 99.5% from 99%, and its flag.
pub const FAST_HZ: f64 = 3999.0;
pub const FAST: &str = "-F 3999";

impl Stack {
    pub fn is_truncated(&self) -> bool {
        self.root() == "[truncated]"
    }

    /// Whether it leads from the program's entry through `main` and these functions.
    pub fn descends(&self, functions: &[&str]) -> bool {
        self.root() == "_start" && self.passes_through(&[&["main"], functions].concat())
    }
}

impl Recording {
    /// Requires that this share of all samples is whole, and that most are in these functions.
    #[track_caller]
    pub fn expect_whole(&self, percent: f64, functions: &[&str]) {
        println!("through {functions:?}: {} whole, {:?}", self.complete, self.truncated);
        self.stacks.expect_share(percent, |stack| !stack.is_truncated());
        self.stacks.expect_share(85.0, |stack| stack.descends(functions));
    }

    /// Requires that this share of the samples due in a function, at [`FAST_HZ`], is whole and
    /// named. No loss excuses a sample.
    #[track_caller]
    pub fn expect_due(&self, percent: f64, function: &str, seconds: f64) {
        let found = self.stacks.filter(|stack| stack.descends(&[function])).total() as f64;
        let due = seconds * FAST_HZ;
        let figures = format!("{found} of {due:.0}; {:?}, lost {:?}", self.truncated, self.lost);
        println!("{function}: {figures}");
        assert!(due > 0.0 && found >= due * percent / 100.0, "{figures}\n{}", self.stacks);
    }
}

impl Lab {
    /// Requires that pprof finds samples of each function at its `file:line`.
    #[track_caller]
    pub fn expect_lines(&self, file: &str, places: &[(&str, &str)]) {
        let top = self.run(&format!("go tool pprof -symbolize=none -top -lines {file}")).stdout;
        for (function, place) in places {
            let is_it = |row: &str| {
                row.contains(&format!(" {function} "))
                    && row.trim_end_matches(" (inline)").ends_with(place)
            };
            assert!(top.lines().any(is_it), "no {function} at {place}: {top}");
        }
    }

    /// From now on, perfkit runs as the last arguments of this line.
    pub fn run_perfkit_under(&self, line: &str) {
        self.run("mkdir real && mv bin/perfkit real/");
        self.write("bin/perfkit", &format!("#!/bin/sh\nexec {line} real/perfkit \"$@\"\n"));
        self.run("chmod +x bin/perfkit");
    }
}
