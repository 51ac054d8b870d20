//! How a command ends, and how it tells the user.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::text::printable;

/// A command's exit status, or the reason why it failed.
pub type Outcome = Result<ExitCode, Box<dyn Error>>;

/// The exit status for "done, but `--strict` or a threshold was not met".
pub const NOT_MET: u8 = 3;

/// Prints a message. Unlike `eprintln!`, it survives a closed standard error.
pub fn say(message: impl Display) {
    for line in message.to_string().lines() {
        let _ = writeln!(io::stderr(), "{}", printable(line));
    }
}
