use fastrand::Rng;

use super::read;
use crate::counters::{Reading, Value};

const EVENTS: [&str; 9] = [
    "cycles",
    "task-clock:u",
    "sched:sched_switch",
    "9p:9p_client_req",
    "cpu_core/instructions/u",
    "cpu/event=0x3c,umask=0,inv/",
    "r01c2",
    "unc_m_cas_count.rd [uncore_imc_0]",
    "L1-dcache-load-misses",
];
const CGROUPS: [&str; 6] = ["/", "web", "a.slice/user-1000.slice", "123", "cycles", "pod:a@b"];
const THREADS: [&str; 20] = [
    "sh-1",
    "Web Content-77",
    "kworker/u4:0-12",
    "7z-9",
    "(sd-pam)-40",
    "a,b-5",
    "1,2-55",
    "a-1,b;c|d-55",
    ",;-3",
    ",,,,-3",
    "CPU0,x-5",
    "CPU 0/KVM-8",
    "S0,2-6",
    "GC Thread #1-123",
    "pool-1 #2-124",
    "#main-7",
    "two  spaces-4",
    "say \"hi-2",
    "5-12",
    "$ x-12",
];
const AGGREGATES: [(&str, &str); 4] =
    [("socket", "S1"), ("node", "N0"), ("core", "S0-D0-C12"), ("cache", "S0-D0-L3-ID4")];

/// One row, with the options that perf was run with.
struct Row {
    place: Reading,
    scope_key: &'static str,
    event: &'static str,
    unit: &'static str,
    value: Value,
    decimal: &'static str,
    has_variance: bool,
}

impl Row {
    fn random(rng: &mut Rng) -> Self {
        let mut place = Reading {
            interval: rng.bool().then(|| rng.u64(1..1 << 42) as f64 / 1e9),
            cgroup: rng.bool().then(|| rng.choice(CGROUPS).unwrap().into()),
            ..Reading::default()
        };
        let mut scope_key = "thread";
        match rng.u8(..4) {
            0 => place.cpu = Some(rng.u32(..512)),
            1 => place.scope = rng.choice(THREADS).map(String::from),
            2 => {
                let (key, id) = rng.choice(AGGREGATES).unwrap();
                (scope_key, place.scope, place.scope_cpus) =
                    (key, Some(id.into()), Some(rng.u32(1..200)));
            }
            _ => {}
        }
        let unit = rng.choice(["", "", "msec", "Joules"]).unwrap();
        let number =
            (rng.u64(..) >> rng.u8(20..64)) as f64 / if unit.is_empty() { 1.0 } else { 100.0 };
        let counted = Value::Counted(number);
        let value = rng
            .choice([counted, counted, counted, Value::NotCounted, Value::NotSupported])
            .unwrap();
        let (event, decimal) = (rng.choice(EVENTS).unwrap(), rng.choice([".", ","]).unwrap());
        Self { place, scope_key, event, unit, value, decimal, has_variance: rng.bool() }
    }

    fn local(&self, number: &str) -> String {
        number.replace('.', self.decimal)
    }

    fn value(&self, group: &str) -> String {
        let number = match self.value {
            Value::Counted(number) => format!("{number:.2}"),
            Value::NotCounted => return "<not counted>".into(),
            Value::NotSupported => return "<not supported>".into(),
        };
        let (whole, fraction) = number.split_at(number.len() - 3);
        let groups = whole.as_bytes().rchunks(3).rev().map(|it| str::from_utf8(it).unwrap());
        Vec::from_iter(groups).join(group)
            + &self.local(if self.unit.is_empty() { "" } else { fraction })
    }

    fn prefix(&self) -> Vec<String> {
        let mut fields = Vec::from_iter(self.place.interval.map(|time| format!("{time:16.9}")));
        fields.extend(self.place.cpu.map(|cpu| format!("CPU{cpu}")));
        fields.extend(self.place.scope.clone());
        fields.extend(self.place.scope_cpus.map(|cpus| cpus.to_string()));
        fields
    }

    fn separated(&self, rng: &mut Rng) -> String {
        let (mut fields, age) = (self.prefix(), rng.u8(..4));
        fields.push(self.value(""));
        fields.extend((age > 0 || !self.unit.is_empty()).then(|| self.unit.into()));
        fields.push(self.event.into());
        fields.extend(self.place.cgroup.clone());
        fields.extend(self.has_variance.then(|| self.local("1.65%")));
        if age > 1 {
            let percent = rng.choice(["100.00", "66.41", "0.00"]).unwrap();
            fields.extend([(rng.u64(..) >> rng.u8(20..64)).to_string(), self.local(percent)]);
        }
        if age > 2 {
            let metric = if self.decimal == "." { "1.502" } else { "1" };
            fields.extend(
                rng.choice([["", ""], [metric, "CPUs utilized"]]).unwrap().map(String::from),
            );
        }
        fields.join(rng.choice([",", ",", ";", "\t", "|", "@@"]).unwrap())
    }

    fn table(&self, rng: &mut Rng) -> String {
        let group =
            rng.choice(["", "\u{202f}", " ", "’", if self.decimal == "." { "," } else { "." }]);
        let (prefix, value) = (self.prefix().join("  "), self.value(group.unwrap()));
        let cgroup = self.place.cgroup.as_deref().unwrap_or_default();
        let metric = rng.choice(["", "#    0.785 CPUs utilized", "#    3.10% of all branches"]);
        let noise = if self.has_variance { "  ( +-  1.23% )" } else { "" };
        let notes =
            self.local(&[metric.unwrap(), noise, rng.choice(["", "  (66.41%)"]).unwrap()].concat());
        format!("{prefix} {value:>18} {:4} {:32} {cgroup:16} {notes}", self.unit, self.event)
    }

    fn json(&self) -> String {
        let place = &self.place;
        let mut pairs = Vec::from_iter(place.interval.map(|it| format!(r#""interval" : {it:.9}"#)));
        pairs.extend(place.cpu.map(|it| format!(r#""cpu" : "{it}""#)));
        pairs.extend(place.scope.as_ref().map(|it| format!(r#""{}" : "{it}""#, self.scope_key)));
        pairs.extend(place.scope_cpus.map(|it| format!(r#""aggregate-number" : {it}"#)));
        pairs.push(format!(r#""counter-value" : "{}""#, self.value("")));
        pairs.push(format!(r#""unit" : "{}", "event" : "{}""#, self.unit, self.event));
        pairs.extend(place.cgroup.as_ref().map(|it| format!(r#""cgroup" : "{it}""#)));
        pairs.push(self.local(r#""event-runtime" : 5, "pcnt-running" : 100.00"#));
        format!("{{{}}}", pairs.join(", "))
    }
}

#[test]
fn random_layouts_are_read_as_they_were_printed() {
    let mut rng = Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..20_000 {
        let row = Row::random(&mut rng);
        let line = match rng.u8(..4) {
            0 => row.json(),
            1 => row.table(&mut rng),
            _ => row.separated(&mut rng),
        };
        let readings = match read(line.as_bytes()) {
            Ok(readings) => readings,
            Err(error) => {
                assert!(row.decimal == "," && format!("{error:#}").contains("locale"), "{error:#}");
                refused += 1;
                continue;
            }
        };
        let [reading] = &readings[..] else { panic!("{line}") };
        let count = &reading.counts[0];
        assert_eq!(
            (&*count.event, &*count.unit, count.value),
            (row.event, row.unit, row.value),
            "{line}"
        );
        assert_eq!(
            Reading { counts: vec![], duration: None, ..reading.clone() },
            row.place,
            "{line}"
        );
    }
    assert!(refused < 100, "{refused} rows were ambiguous");
}

#[test]
fn damaged_lines_never_panic_and_are_named() {
    let mut rng = Rng::with_seed(2);
    for _ in 0..10_000 {
        let row = Row::random(&mut rng);
        let lines = [row.json(), row.table(&mut rng), row.separated(&mut rng)];
        let mut line = Vec::from_iter(rng.choice(lines).unwrap().chars());
        for _ in 0..3 {
            let at = rng.usize(..line.len());
            line[at] = rng.choice(Vec::from_iter(",;/ \"(%é-0".chars())).unwrap();
        }
        line.truncate(rng.usize(1..line.len() * 2));
        if let Err(error) = read(format!("1,cycles\n{}", String::from_iter(line)).as_bytes()) {
            assert!(error.to_string().starts_with("line 2: "), "{error}");
        }
    }
}

#[test]
fn other_text_is_not_taken_for_a_count() {
    for line in [
        "garbage",
        "12 files copied",
        "1,2",
        "5",
        "0.81,3.2,",
        "1,,",
        "{}",
        "1,,cs,a,b,c",
        "1\tx,cs,a/b",
    ] {
        assert!(read(format!("1,cycles\n{line}").as_bytes()).is_err(), "{line}");
    }
}

#[test]
fn an_event_that_comes_again_starts_a_new_reading() {
    let readings = read(&b"1,cycles,a\n2,cycles,b\n3,cs,a\n4,cycles,a\n"[..]).unwrap();
    let shape = readings.iter().map(|it| (it.cgroup.as_deref().unwrap(), it.counts.len()));
    assert_eq!(Vec::from_iter(shape), [("a", 2), ("b", 1), ("a", 1)]);
}
