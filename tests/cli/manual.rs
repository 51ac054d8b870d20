//! The commands in the docs and in `--help`.

use std::fs;
use std::path::Path;

use crate::support::*;

fn pages() -> Vec<std::path::PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.is_file()).chain([root.join("README.md")]).collect()
}

/// Those that need a process, a CPU or a browser of the reader's can only have their syntax checked.
fn check(sample: &Sample, command: &str, can_run: bool) {
    let prefix = if can_run { "" } else { "ptrace-rs internal parse -- " };
    let run =
        sample.shell(&format!("pid=1; ({prefix}{command}\n) >/dev/null && echo 0 || echo $?"));
    let is_check =
        ["--strict", "--forbid", "--fail-above"].iter().any(|flag| command.contains(flag));
    assert!(run.stdout == "0\n" || (is_check && run.stdout == "3\n"), "{command}: {}", run.stderr);
}

#[test]
fn the_commands_in_the_docs_run() {
    let mut count = 0;
    for page in pages() {
        let name = match page.file_name().and_then(|name| name.to_str()) {
            Some("README.md") => "lock",
            Some("requests.md") => "tasks",
            _ => "stalls",
        };
        let (sample, text) = (Sample::unpack(name), fs::read_to_string(page).unwrap());
        let blocks = text
            .split("```sh\n")
            .skip(1)
            .flat_map(|block| block.split("```").next().unwrap().lines());
        for command in blocks.filter(|line| line.starts_with("ptrace-rs ")) {
            let is_own = ["record", "view", "doctor", "--open"]
                .iter()
                .any(|word| command.split(' ').any(|other| other == *word));
            let records_ls = command.contains("-- ls ") && cfg!(target_os = "linux");
            let scratch = records_ls.then(Sample::empty);
            let command =
                if is_own { command.split([';', '|', '&']).next().unwrap() } else { command };
            // Wakeups would be taken from whole CPUs, and so from other programs too.
            let command = &command.replace("ptrace-rs record ", "ptrace-rs record --no-wakeups ");
            check(scratch.as_ref().unwrap_or(&sample), command, !is_own || records_ls);
            count += 1;
        }
    }
    assert!(count >= 30);
}

#[test]
fn each_commands_help_has_examples_that_parse() {
    let sample = Sample::empty();
    for command in
        ["record", "decode", "report", "explain", "annotate", "diff", "view", "dump", "pack"]
    {
        let help = sample.run(&format!("{command} --help")).succeeds().stdout;
        for example in help.split_once("Examples:\n").unwrap().1.lines() {
            check(&sample, example.trim().split("  ").next().unwrap(), false);
        }
    }
}

#[test]
fn links_between_pages_lead_somewhere() {
    for page in pages() {
        for link in fs::read_to_string(&page).unwrap().split("](").skip(1) {
            let target = link.split([')', '#']).next().unwrap();
            assert!(target.contains("://") || page.with_file_name(target).exists(), "{target}");
        }
    }
}
