//! The `ptrace-rs` command.

fn main() -> std::process::ExitCode {
    ptrace_rs::cli::run()
}
