//! How to have each runtime publish the names of its compiled code.

use memchr::memmem;

use crate::binaries::mappings::Mappings;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Advice {
    pub runtime: &'static str,
    /// A part of the path of a file that it maps.
    sign: &'static str,
    pub remedy: &'static str,
}

const fn advice(runtime: &'static str, sign: &'static str, remedy: &'static str) -> Advice {
    Advice { runtime, sign, remedy }
}

const KNOWN: [Advice; 9] = [
    advice(".NET", "/libcoreclr.so", "start it with DOTNET_PerfMapEnabled=1"),
    advice(
        "Java",
        "/libjvm.so",
        "start it with -XX:+PreserveFramePointer, and run `jcmd PID Compiler.perfmap`",
    ),
    advice("Erlang", "/beam.smp", "start it with +JPperf true"),
    advice("Julia", "/libjulia", "start it with ENABLE_JITPROFILING=1"),
    advice("Node.js", "bin/node", "start it with --perf-basic-prof"),
    advice("Deno", "/deno", "start it with --v8-flags=--perf-basic-prof"),
    advice("Ruby", "/libruby", "start it with --yjit-perf"),
    advice("PHP", "bin/php", "start it with -d opcache.jit_debug=16"),
    advice("Wasmtime", "/wasmtime", "start it with --profile=perfmap"),
];
const OTHER: Advice = advice("other", "", "have its runtime write /tmp/perf-PID.map or a jitdump");

impl Advice {
    /// For code at an address that had several names around the time of the sample.
    pub const REUSED: &'static Self = &advice(
        "reused addresses",
        "",
        "have its runtime write a jitdump, which has times, and record without --aggregate",
    );

    /// Whether so many of the `samples` lack names that the user should be told.
    pub fn is_due(unnamed: u64, samples: u64) -> bool {
        unnamed > samples / 100
    }

    pub fn for_process(mappings: &Mappings) -> &'static Self {
        let files = || mappings.iter().filter_map(|region| region.file.as_ref());
        let fits =
            |it: &&Self| files().any(|file| memmem::find(&file.path, it.sign.as_bytes()).is_some());
        KNOWN.iter().find(fits).unwrap_or(&OTHER)
    }
}
