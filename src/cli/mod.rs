//! The command line: arguments, progress and messages.

mod annotate;
mod decode;
mod diff;
#[cfg(recorder)]
mod doctor;
mod dump;
mod explain;
mod export;
mod input;
mod internal;
mod outcome;
mod pack;
mod progress;
#[cfg_attr(not(recorder), path = "record_elsewhere.rs")]
mod record;
mod report;
mod serving;
mod timeline;
mod trust;
mod values;
mod view;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::outcome::say;
#[cfg(not(recorder))]
use self::record as doctor;

/// Intel Processor Trace to a timeline of every call.
#[derive(Parser)]
#[command(name = "ptrace-rs", version = env!("PTRACE_RS_VERSION"))]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Trace or sample a program or whole CPUs, and save the last moments before a trigger or the end
    Record(Box<record::Arguments>),
    /// Turn a recording into a timeline that opens in Perfetto
    Decode(decode::Arguments),
    /// Show where the time went, by function
    Report(report::Arguments),
    /// Show a function's slowest calls, and why they were slow
    Explain(explain::Arguments),
    /// Show a function's lines or instructions, each with its count and its time
    Annotate(annotate::Arguments),
    /// Show what changed between two recordings or JSON reports
    Diff(diff::Arguments),
    /// Show a whole recording in the browser, and any part of it in Perfetto
    View(view::Arguments),
    /// List a recording's packets, instructions, branches, calls or samples
    Dump(dump::Arguments),
    /// Copy a recording together with its code, so that it decodes on any machine
    Pack(pack::Arguments),
    /// Say what this machine can record, and the remedy for what it cannot
    Doctor(doctor::Arguments),
    #[command(subcommand, hide = true)]
    Internal(internal::Command),
}

/// Runs the command named by the process's arguments.
pub fn run() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Record(arguments) => record::run(*arguments),
        Command::Decode(arguments) => decode::run(arguments),
        Command::Report(arguments) => report::run(arguments),
        Command::Explain(arguments) => explain::run(arguments),
        Command::Annotate(arguments) => annotate::run(arguments),
        Command::View(arguments) => view::run(arguments),
        Command::Diff(arguments) => diff::run(arguments),
        Command::Dump(arguments) => dump::run(arguments),
        Command::Pack(arguments) => pack::run(arguments),
        Command::Internal(command) => internal::run(command, Cli::command()),
        Command::Doctor(arguments) => doctor::run(arguments),
    };
    outcome.unwrap_or_else(|error| {
        say(format_args!("error: {error}"));
        ExitCode::FAILURE
    })
}
