//! `ptrace-rs doctor`.

mod self_test;

use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use super::outcome::Outcome;
use crate::record::{Finding, TRIGGERS, checkup};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also record and decode a known workload, and check the result
    #[arg(long)]
    self_test: bool,
    #[arg(long, hide = true)]
    be_the_workload: bool,
}

pub fn run(arguments: Arguments) -> Outcome {
    if arguments.be_the_workload {
        self_test::run_workload();
        return Ok(ExitCode::SUCCESS);
    }
    let findings = checkup();
    findings.iter().for_each(|finding| print_row(finding.subject, &finding.verdict));
    if findings.iter().any(|finding| finding.is_essential && finding.verdict.is_err()) {
        let _ = writeln!(
            io::stdout(),
            "\nNothing can be traced here. `record --sampling` needs no PT, and decoding works anywhere."
        );
        return Ok(ExitCode::FAILURE);
    }
    if arguments.self_test {
        let allows_triggers =
            |finding: &Finding| finding.subject == TRIGGERS && finding.verdict.is_ok();
        let verdict =
            self_test::run(&["doctor", "--be-the-workload"], findings.iter().any(allows_triggers));
        print_row("self-test", &verdict);
        if verdict.is_err() {
            return Ok(ExitCode::FAILURE);
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// The exit status gives the verdict too, so a reader that has gone away is no failure.
fn print_row(subject: &str, verdict: &Result<String, impl Display>) {
    let (mark, text) = match verdict {
        Ok(note) => ("ok", note.clone()),
        Err(problem) => ("NO", problem.to_string()),
    };
    let label = format!("{mark}  {subject:<14}");
    let indented = text.replace('\n', &format!("\n{:1$}", "", label.len()));
    let _ = writeln!(io::stdout(), "{label}{indented}");
}
