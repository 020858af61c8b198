//! Folded stacks, and questions about them.

use std::fmt;

#[derive(Clone, Debug)]
pub struct Stack {
    pub comm: String,
    /// Root first.
    pub frames: Vec<String>,
    pub count: u64,
}

impl Stack {
    pub fn has(&self, function: &str) -> bool {
        self.frames.iter().any(|frame| frame == function)
    }

    /// Whether these functions are in the stack in this order, with or without others between.
    pub fn passes_through(&self, functions: &[&str]) -> bool {
        let mut frames = self.frames.iter();
        functions.iter().all(|function| frames.any(|frame| frame == function))
    }

    /// Whether `caller` is directly above `callee`.
    pub fn has_call(&self, caller: &str, callee: &str) -> bool {
        self.frames.windows(2).any(|pair| pair == [caller, callee])
    }

    pub fn is_whole_and_named(&self) -> bool {
        !self.is_truncated() && !self.has("[unknown]")
    }

    pub fn root(&self) -> &str {
        self.frames.first().map_or("", String::as_str)
    }

    pub fn leaf(&self) -> &str {
        self.frames.last().map_or("", String::as_str)
    }
}

pub struct Stacks(pub Vec<Stack>);

impl Stacks {
    pub fn parse(folded: &str) -> Self {
        let stack = |line: &str| {
            let (names, count) = line.rsplit_once(' ')?;
            let mut names = names.split(';').map(str::to_owned);
            Some(Stack { comm: names.next()?, frames: names.collect(), count: count.parse().ok()? })
        };
        let stack = |line| stack(line).unwrap_or_else(|| panic!("not a folded stack: {line}"));
        Self(folded.lines().map(stack).collect())
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|stack| stack.count).sum()
    }

    pub fn filter(&self, keep: impl Fn(&Stack) -> bool) -> Self {
        Self(self.0.iter().filter(|stack| keep(stack)).cloned().collect())
    }

    /// The stacks that hold a function.
    pub fn through(&self, function: &str) -> Self {
        self.filter(|stack| stack.has(function))
    }

    /// The stacks of threads with this name.
    pub fn of(&self, comm: &str) -> Self {
        self.filter(|stack| stack.comm == comm)
    }

    /// Requires that there are samples, and that at least `percent` of them pass the test.
    #[track_caller]
    pub fn expect_share(&self, percent: f64, test: impl Fn(&Stack) -> bool) {
        // The C library asks the CPU what it is, and a hypervisor can take tens of milliseconds to answer.
        let own =
            self.filter(|it| !it.frames.iter().any(|name| name.starts_with("init_cpu_features")));
        let (total, others) = (own.total(), own.filter(|stack| !test(stack)));
        assert!(total > 0, "there are no samples");
        let share = 100.0 * (total - others.total()) as f64 / total as f64;
        assert!(share >= percent, "{share:.1}% of {total}, not {percent}%. The others:\n{others}");
    }

    #[track_caller]
    pub fn expect_none(&self) {
        assert!(self.0.is_empty(), "these should not be there:\n{self}");
    }
}

/// The most frequent stacks, for a failure's message.
impl fmt::Display for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut stacks = Vec::from_iter(&self.0);
        stacks.sort_by_key(|stack| std::cmp::Reverse(stack.count));
        stacks.iter().take(12).try_for_each(|stack| {
            writeln!(out, "{:>7} {};{}", stack.count, stack.comm, stack.frames.join(";"))
        })
    }
}
