//! Fuzzy pickers for a process and for a function.

use std::io::{self, IsTerminal};

use dialoguer::FuzzySelect;
use dialoguer::console::Term;

use crate::record::traceable_processes;

const VISIBLE_ROWS: usize = 15;

pub fn is_available() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

pub fn pick(prompt: &str, items: &[String]) -> Result<usize, String> {
    let terminal = Term::stderr();
    let printable = items.iter().map(|item| item.replace(char::is_control, " "));
    let picker = FuzzySelect::new().with_prompt(prompt).items(printable).default(0);
    let choice = picker.max_length(VISIBLE_ROWS).interact_on_opt(&terminal);
    let _ = terminal.show_cursor();
    choice.map_err(|error| error.to_string())?.ok_or_else(|| "cancelled".to_owned())
}

pub fn pick_process() -> Result<u32, String> {
    let processes = traceable_processes();
    if processes.is_empty() {
        return Err("you have no other process to attach to".to_owned());
    }
    let width = usize::from(Term::stderr().size().1).saturating_sub(12);
    let row = |process: &crate::record::TraceableProcess| {
        format!("{:>7} {:.width$}", process.pid, process.command_line)
    };
    let rows: Vec<_> = processes.iter().map(row).collect();
    let chosen =
        pick("Process to trace", &rows).map_err(|why| format!("no process was picked: {why}"))?;
    Ok(processes[chosen].pid)
}
