//! Downloads debug and source files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb also uses.

use std::env;
use std::path::{Path, PathBuf};

#[cfg(feature = "debuginfod")]
use super::download::from_server;
use crate::image::ElfFile;
use crate::recording::stable_hash;

fn cache_path(id: &str, name: &str) -> Option<PathBuf> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let cache =
        variable("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches()?.join("debuginfod_client")));
    Some(cache?.join(id).join(name))
}

pub fn cached(id: &str, is_right: impl Fn(&ElfFile) -> bool) -> Option<ElfFile> {
    ElfFile::open(&cache_path(id, "debuginfo")?).ok().filter(is_right)
}

pub fn servers() -> String {
    env::var("DEBUGINFOD_URLS").unwrap_or_default()
}

/// `None` if no server has it, and an error if one might have but failed.
pub fn fetch(id: &str, is_right: impl Fn(&ElfFile) -> bool) -> Result<Option<ElfFile>, String> {
    if let Some(file) = cached(id, &is_right) {
        return Ok(Some(file));
    }
    let open = |path: &Path| ElfFile::open(path).ok().filter(&is_right);
    from_any_server(&format!("{id}/debuginfo"), cache_path(id, "debuginfo").as_deref(), open)
}

/// The same for a source file, whose copy in the cache it gives. Servers know only absolute paths.
pub fn fetch_source(id: &str, file: &str) -> Result<Option<PathBuf>, String> {
    let cache = cache_path(id, &format!("source-{:016x}", stable_hash(file)));
    let Some(cache) = cache.filter(|_| file.starts_with('/')) else { return Ok(None) };
    if cache.is_file() {
        return Ok(Some(cache));
    }
    // With its slashes escaped, no `..` in the path can lead to another address.
    let escape = |byte: u8| match byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    let escaped: String = file.bytes().skip(1).map(escape).collect();
    from_any_server(&format!("{id}/source/{escaped}"), Some(&cache), |_| Some(cache.clone()))
}

fn from_any_server<T>(
    resource: &str,
    cache: Option<&Path>,
    open: impl Fn(&Path) -> Option<T>,
) -> Result<Option<T>, String> {
    let mut outcome = Ok(None);
    for server in servers().split_whitespace() {
        match from_server(server, resource, cache, &open) {
            Ok(None) => {}
            Ok(found) => return Ok(found),
            failure => outcome = failure,
        }
    }
    outcome
}

#[cfg(not(feature = "debuginfod"))]
fn from_server<T>(
    _server: &str,
    _resource: &str,
    _cache: Option<&Path>,
    _open: impl Fn(&Path) -> Option<T>,
) -> Result<Option<T>, String> {
    Err("DEBUGINFOD_URLS is set, but ptrace-rs was built without its `debuginfod` feature; build it with that feature, or unset DEBUGINFOD_URLS".into())
}
