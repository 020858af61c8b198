//! A count as perf prints it.

use crate::counters::Value;

/// As perf prints it, without grouping.
pub fn value(value: Value, unit: &str) -> String {
    match value {
        // An integer is much quicker to print than a float.
        Value::Counted(number) if number as u64 as f64 == number && unit != "msec" => {
            (number as u64).to_string()
        }
        Value::Counted(number) if number.fract() == 0.0 && unit != "msec" => format!("{number:.0}"),
        Value::Counted(number) => format!("{number:.2}"),
        Value::NotCounted => "<not counted>".into(),
        Value::NotSupported => "<not supported>".into(),
    }
}
