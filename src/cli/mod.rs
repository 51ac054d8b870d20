//! The command line: arguments, progress and messages.

use std::error::Error;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// What a command hands back to [`run`]: its exit status, or the reason why it failed.
type Outcome = Result<ExitCode, Box<dyn Error>>;

/// Intel Processor Trace to a timeline of every call.
#[derive(Parser)]
#[command(name = "ptrace-rs", version = env!("PTRACE_RS_VERSION"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

/// Runs the command named by the process's arguments.
pub fn run() -> ExitCode {
    match Cli::parse().command {}
}
