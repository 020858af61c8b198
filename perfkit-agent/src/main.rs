//! perfkit: a Linux profiler that unwinds and counts stacks in the kernel.

fn main() -> std::process::ExitCode {
    perfkit_agent::main()
}
