//! `record` and `doctor` in a build for a system that cannot have Intel PT.

use std::ffi::OsString;

use super::outcome::Outcome;

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, hide = true)]
    _ignored: Vec<OsString>,
}

pub fn run(_: Arguments) -> Outcome {
    Err("no Intel PT here: recording needs x86-64 Linux, and ARM's CoreSight is not supported\n\
         Record on an Intel machine. Recordings decode on any machine."
        .into())
}
