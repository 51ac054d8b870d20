//! Downloads debug files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb also uses.

use std::env;
use std::path::PathBuf;

#[cfg(feature = "debuginfod")]
use super::download::from_server;
use crate::image::ElfFile;

fn cache_path(id: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let cache =
        variable("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches()?.join("debuginfod_client")));
    Some(cache?.join(id).join("debuginfo"))
}

pub fn cached(id: &str, is_right: impl Fn(&ElfFile) -> bool) -> Option<ElfFile> {
    ElfFile::open(&cache_path(id)?).ok().filter(is_right)
}

pub fn servers() -> String {
    env::var("DEBUGINFOD_URLS").unwrap_or_default()
}

/// `None` if no server has it, and an error if one might have but failed.
pub fn fetch(id: &str, is_right: impl Fn(&ElfFile) -> bool) -> Result<Option<ElfFile>, String> {
    if let Some(file) = cached(id, &is_right) {
        return Ok(Some(file));
    }
    let mut outcome = Ok(None);
    for server in servers().split_whitespace() {
        match from_server(server, id, cache_path(id).as_deref(), &is_right) {
            Ok(None) => {}
            Ok(found) => return Ok(found),
            failure => outcome = failure,
        }
    }
    outcome
}

#[cfg(not(feature = "debuginfod"))]
fn from_server(
    _server: &str,
    _id: &str,
    _cache: Option<&std::path::Path>,
    _is_right: impl Fn(&ElfFile) -> bool,
) -> Result<Option<ElfFile>, String> {
    Err("DEBUGINFOD_URLS is set, but ptrace-rs was built without its `debuginfod` feature; build it with that feature, or unset DEBUGINFOD_URLS".into())
}
