//! Commands for the project's own scripts. They are hidden, and no part of the interface.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use super::input::Input;
use super::{Cli, Outcome};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the man pages and the shell completions, laid out as under /usr/share
    Manual { directory: PathBuf },
    /// Check the syntax of a command line, without running it
    Parse {
        #[arg(last = true)]
        words: Vec<String>,
    },
    /// Print the instructions that a bare libipt loop counts, and the seconds that it takes
    TimeLibipt(Box<Input>),
}

pub fn run(command: Command) -> Outcome {
    match command {
        Command::Manual { directory } => {
            let made = |path: &str| {
                fs::create_dir_all(directory.join(path)).map(|()| directory.join(path))
            };
            clap_mangen::generate_to(Cli::command(), made("man/man1")?)?;
            for (shell, folder, name) in [
                (Shell::Bash, "bash-completion/completions", "ptrace-rs"),
                (Shell::Zsh, "zsh/vendor-completions", "_ptrace-rs"),
                (Shell::Fish, "fish/vendor_completions.d", "ptrace-rs.fish"),
            ] {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "ptrace-rs", &mut script);
                fs::write(made(folder)?.join(name), script)?;
            }
        }
        Command::Parse { words } => drop(Cli::try_parse_from(words)?),
        Command::TimeLibipt(input) => {
            let (instructions, time) = input.open()?.time_libipt()?;
            writeln!(std::io::stdout(), "{instructions} {}", time.as_secs_f64())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
