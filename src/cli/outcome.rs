//! How a command ends, and how it tells the user.

use std::error::Error;
use std::fmt::Display;
use std::io::{self, Write};
use std::process::ExitCode;

use crate::output::Output;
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

/// `None` if the output's reader, such as `head`, has had enough. That is no failure, and must not
/// decide the exit status.
pub fn unless_reader_left<T>(written: crate::Result<T>) -> crate::Result<Option<T>> {
    match written {
        Err(crate::Error::Write { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {
            Ok(None)
        }
        written => written.map(Some),
    }
}

/// Writes a whole output, or as much of it as its reader wants.
pub fn deliver(output: Output, bytes: &[u8]) -> crate::Result<()> {
    unless_reader_left(output.append(bytes).and_then(|()| output.commit())).map(drop)
}
