//! Commands for the project's own scripts. They are hidden, and no part of the interface.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap_complete::Shell;

use super::input::Input;
use super::outcome::Outcome;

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

/// `syntax` is that of the whole program.
pub fn run(command: Command, mut syntax: clap::Command) -> Outcome {
    match command {
        Command::Manual { directory } => {
            let made = |path: &str| {
                fs::create_dir_all(directory.join(path)).map(|()| directory.join(path))
            };
            clap_mangen::generate_to(syntax.clone(), made("man/man1")?)?;
            for (shell, folder, name) in [
                (Shell::Bash, "bash-completion/completions", "ptrace-rs"),
                (Shell::Zsh, "zsh/vendor-completions", "_ptrace-rs"),
                (Shell::Fish, "fish/vendor_completions.d", "ptrace-rs.fish"),
            ] {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut syntax, "ptrace-rs", &mut script);
                fs::write(made(folder)?.join(name), script)?;
            }
        }
        Command::Parse { words } => drop(syntax.try_get_matches_from(words)?),
        Command::TimeLibipt(input) => {
            let (instructions, time) = input.open()?.time_libipt()?;
            writeln!(std::io::stdout(), "{instructions} {}", time.as_secs_f64())?;
        }
    }
    Ok(ExitCode::SUCCESS)
}
