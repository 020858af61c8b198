//! The text that `perf script -F +pid` prints, and that perfkit writes.

#[derive(Debug)]
pub struct Sample {
    pub comm: String,
    pub pid: u32,
    pub tid: u32,
    pub cpu: usize,
    /// Seconds on the monotonic clock.
    pub time: f64,
    pub period: u64,
    pub event: String,
    /// Leaf first: the function without its offset, and the module.
    pub frames: Vec<(String, String)>,
}

pub fn parse_script(text: &str) -> Vec<Sample> {
    let blocks = text.split("\n\n").filter(|block| !block.trim().is_empty());
    blocks.map(|block| sample(block).unwrap_or_else(|| panic!("not a sample: {block}"))).collect()
}

fn sample(block: &str) -> Option<Sample> {
    let mut lines = block.lines().skip_while(|line| line.starts_with("# "));
    let words = Vec::from_iter(lines.next()?.split_whitespace());
    let [comm @ .., ids, cpu, time, period, event] = &words[..] else { return None };
    let (pid, tid) = ids.split_once('/')?;
    Some(Sample {
        comm: comm.join(" "),
        pid: pid.parse().ok()?,
        tid: tid.parse().ok()?,
        cpu: cpu.trim_matches(['[', ']']).parse().ok()?,
        time: time.strip_suffix(':')?.parse().ok()?,
        period: period.parse().ok()?,
        event: event.strip_suffix(':')?.to_owned(),
        frames: lines.map(frame).collect::<Option<_>>()?,
    })
}

fn frame(line: &str) -> Option<(String, String)> {
    let (_address, rest) = line.trim().split_once(' ')?;
    let (name, module) = rest.strip_suffix(')')?.rsplit_once(" (")?;
    let name = name.rsplit_once("+0x").map_or(name, |(name, _)| name);
    Some((name.to_owned(), module.to_owned()))
}
