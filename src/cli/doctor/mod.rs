//! `ptrace-rs doctor`.

mod return_probe;
mod self_test;
mod trial;
mod workload;

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use self::self_test::SelfTest;
use self::workload::Workload;
use super::outcome::Outcome;
use crate::record::{Abilities, checkup, describe_machine};

#[derive(clap::Args)]
pub struct Arguments {
    /// Also record and decode known workloads in each mode, and measure what tracing costs
    #[arg(long)]
    self_test: bool,
    /// Run the self-test, and keep its recordings and this machine's capabilities for a bug report
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    #[arg(long, hide = true, value_name = "WHICH")]
    be_the_workload: Option<Workload>,
    #[arg(long, hide = true, value_name = "FILE")]
    time_to: Option<PathBuf>,
}

/// What has been printed.
#[derive(Default)]
struct Rows(String);

impl Rows {
    /// The exit status gives the verdict too, so a reader that has gone away is no failure.
    fn print(&mut self, mark: &str, subject: &str, text: &str) {
        let label = format!("{mark}  {subject:<14}");
        let indented = text.replace('\n', &format!("\n{:1$}", "", label.len()));
        let row = format!("{label}{indented}\n");
        let _ = io::stdout().write_all(row.as_bytes());
        self.0 += &row;
    }

    fn judge(&mut self, subject: &str, verdict: &Result<String, impl Display>) {
        match verdict {
            Ok(note) => self.print("ok", subject, note),
            Err(problem) => self.print("NO", subject, &problem.to_string()),
        }
    }
}

pub fn run(arguments: Arguments) -> Outcome {
    if let Some(workload) = arguments.be_the_workload {
        workload.run(arguments.time_to.as_deref())?;
        return Ok(ExitCode::SUCCESS);
    }
    if let Some(folder) = &arguments.save {
        make_empty_folder(folder)?;
    }
    let (findings, mut rows) = (checkup(), Rows::default());
    findings.iter().for_each(|finding| rows.judge(finding.subject, &finding.verdict));
    let mut is_well =
        findings.iter().all(|finding| !finding.is_essential || finding.verdict.is_ok());
    let mut kept = arguments.save;
    if !is_well {
        let _ = writeln!(
            io::stdout(),
            "\nNothing can be traced here. `record --sampling` needs no PT, and decoding works anywhere."
        );
    } else if arguments.self_test || kept.is_some() {
        let scratch = tempfile::tempdir()?;
        let folder = kept.as_deref().unwrap_or(scratch.path());
        is_well =
            run_self_test(&SelfTest { folder, abilities: Abilities::of(&findings) }, &mut rows);
        if !is_well && kept.is_none() {
            kept = Some(scratch.keep());
        }
    }
    if let Some(folder) = kept {
        for (name, text) in [("doctor.txt", rows.0), ("machine.txt", describe_machine())] {
            let path = folder.join(name);
            fs::write(&path, text)
                .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        }
        let _ = writeln!(io::stdout(), "\nFor a bug report, attach {}.", folder.display());
    }
    Ok(if is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn make_empty_folder(folder: &Path) -> Result<(), String> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    match entries.map(Iterator::count) {
        Ok(0) => Ok(()),
        Ok(_) => Err(format!("--save: {} is not empty; name a new folder", folder.display())),
        Err(error) => Err(format!("--save: cannot make the folder {}: {error}", folder.display())),
    }
}

/// False if any check failed.
fn run_self_test(test: &SelfTest, rows: &mut Rows) -> bool {
    let mut failed = Vec::new();
    let mut passed = 0;
    for (subject, check) in self_test::CHECKS {
        match check(test).transpose() {
            None => rows.print("--", subject, "not tested, since it is not available here"),
            Some(verdict) => {
                rows.judge(subject, &verdict);
                passed += usize::from(verdict.is_ok());
                failed.extend(verdict.is_err().then_some(subject));
            }
        }
    }
    let verdict = match &failed[..] {
        [] => Ok(format!("{passed} checks passed")),
        _ => Err(format!("these failed: {}; please report this", failed.join(", "))),
    };
    rows.judge("self-test", &verdict);
    failed.is_empty()
}
