//! Stamps the commit into `--version`, and leaves the recorder out where it cannot work or be used.

use std::env;
use std::path::Path;
use std::process::Command;

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    output.status.success().then(|| text.trim().to_owned())
}

/// `None` in a packaged crate, which may sit inside somebody else's repository.
fn commit() -> Option<String> {
    if !Path::new(".git").exists() {
        return None;
    }
    let history = git(&["rev-parse", "--git-path", "logs/HEAD"])?;
    if Path::new(&history).exists() {
        println!("cargo::rerun-if-changed={history}");
    }
    git(&["rev-parse", "--short=12", "HEAD"])
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let release = env!("CARGO_PKG_VERSION");
    let version = commit().map_or_else(|| release.to_owned(), |id| format!("{release} ({id})"));
    println!("cargo::rustc-env=PTRACE_RS_VERSION={version}");

    println!("cargo::rustc-check-cfg=cfg(recorder)");
    let is = |key: &str, value: &str| env::var(key).is_ok_and(|found| found == value);
    let can_record = is("CARGO_CFG_TARGET_OS", "linux") && is("CARGO_CFG_TARGET_ARCH", "x86_64");
    if can_record && env::var_os("CARGO_FEATURE_CLI").is_some() {
        println!("cargo::rustc-cfg=recorder");
    }
}
