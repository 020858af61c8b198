//! `perfkit doctor`

use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;

use crate::doctor::{Machine, Status, examine};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(Args {}: Args) -> Result<ExitCode> {
    let findings = examine(&Machine::inspect()?, crate::sources::ebpf::probe);
    let any = |status| findings.iter().any(|finding| finding.status == status);
    let fallback = any(Status::Failed).then(crate::sources::perf_event::probe).and_then(Result::ok);
    let fallback = fallback
        .map(|what| format!("samples {what} without eBPF, which needs what FAILED to be fixed"));
    let (verdict, status) = if any(Status::Failed) {
        (fallback.as_deref().unwrap_or("cannot work until what FAILED is fixed"), ExitCode::FAILURE)
    } else if any(Status::Limited) {
        ("works, within the limits above", ExitCode::SUCCESS)
    } else {
        ("works", ExitCode::SUCCESS)
    };
    let lines: String = findings.iter().map(|finding| format!("{finding}\n")).collect();
    match writeln!(std::io::stdout(), "{lines}\n`perfkit record` {verdict}.") {
        // A script that stops reading still relies on the status.
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(status),
    }
}
