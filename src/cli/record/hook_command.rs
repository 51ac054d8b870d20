//! The value of `--on-snapshot`: words as a shell would split them, though none ever runs them.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use nix::unistd::{AccessFlags, access};

/// What would mean something to a shell, and silently nothing here.
const OPERATORS: [&str; 9] = ["|", "||", "&", "&&", ";", "<", ">", ">>", "2>&1"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HookCommand(pub Vec<OsString>);

impl FromStr for HookCommand {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // A script's path may have spaces in it, and need not be quoted twice.
        let is_one_path = text.contains('/') && is_program(text.as_ref());
        let words = if is_one_path { Some(vec![text.into()]) } else { shlex::split(text) };
        let words = words.ok_or("a quote is not closed")?;
        let program = words.first().ok_or("name a program")?;
        let is_for_shell = |word: &&String| {
            OPERATORS.contains(&word.as_str())
                || (word.starts_with(['>', '<']) && !word.contains(' '))
        };
        if let Some(operator) = words.iter().find(is_for_shell) {
            return Err(format!(
                "`{operator}` needs a shell; name a script, or write: sh -c 'COMMANDS' sh, where \"$1\" is the snapshot"
            ));
        }
        if words.iter().any(|word| word == "{}") {
            return Err("leave out `{}`: the snapshot's path is added as the last argument".into());
        }
        if !candidates(program).iter().any(|path| is_program(path)) {
            return Err(format!(
                "cannot run `{program}`; check its name, its permissions and PATH"
            ));
        }
        Ok(Self(words.into_iter().map(Into::into).collect()))
    }
}

fn candidates(program: &str) -> Vec<PathBuf> {
    if program.contains('/') {
        return vec![program.into()];
    }
    let folders = std::env::var_os("PATH").unwrap_or("/bin:/usr/bin".into());
    std::env::split_paths(&folders).map(|folder| folder.join(program)).collect()
}

fn is_program(path: &Path) -> bool {
    path.is_file() && access(path, AccessFlags::X_OK).is_ok()
}
