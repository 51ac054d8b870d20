//! Downloads debug files from the servers in `DEBUGINFOD_URLS`, into the cache that gdb also uses.

use std::env;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::lock;
use crate::image::ElfFile;

const DEFAULT_TIMEOUT_SECONDS: u64 = 10;
const MAX_DOWNLOAD_TIME: Duration = Duration::from_secs(600);
const MAX_BYTES: u64 = 16 << 30;

/// A server that did not answer is not asked again, or every library would wait for it in turn.
static SILENT_SERVERS: Mutex<Vec<String>> = Mutex::new(Vec::new());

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
        if lock(&SILENT_SERVERS).iter().any(|silent| silent == server) {
            continue;
        }
        let url = format!("{}/buildid/{id}/debuginfo", server.trim_end_matches('/'));
        match download(&url, cache_path(id).as_deref(), &is_right) {
            Ok(file) => return Ok(Some(file)),
            Err(error) => {
                match error.downcast_ref() {
                    Some(ureq::Error::StatusCode(404)) => continue,
                    Some(ureq::Error::StatusCode(_)) | None => {}
                    Some(_) => lock(&SILENT_SERVERS).push(server.into()),
                }
                outcome = Err(format!(
                    "debuginfod at {server} failed: {error}; check or unset DEBUGINFOD_URLS"
                ));
            }
        }
    }
    outcome
}

fn download(
    url: &str,
    cache: Option<&Path>,
    is_right: impl Fn(&ElfFile) -> bool,
) -> Result<ElfFile, Box<dyn Error>> {
    let seconds = env::var("DEBUGINFOD_TIMEOUT")
        .ok()
        .and_then(|text| text.parse().ok())
        .filter(|&seconds| seconds > 0);
    let timeout = Some(Duration::from_secs(
        seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS).min(MAX_DOWNLOAD_TIME.as_secs()),
    ));
    #[expect(
        deprecated,
        reason = "it lacks post-quantum key exchange, which guards secrets; the other provider adds minutes of C to the build"
    )]
    let tls = ureq::tls::TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = ureq::Agent::config_builder()
        .tls_config(tls.build())
        .timeout_resolve(timeout)
        .timeout_connect(timeout)
        .timeout_recv_response(timeout)
        .timeout_global(Some(MAX_DOWNLOAD_TIME));
    let body = config.build().new_agent().get(url).call()?.into_body();

    let folder = cache.and_then(Path::parent).filter(|folder| fs::create_dir_all(folder).is_ok());
    let mut staged =
        tempfile::NamedTempFile::new_in(folder.map_or_else(env::temp_dir, Path::to_owned))?;
    std::io::copy(&mut body.into_with_config().limit(MAX_BYTES).reader(), &mut staged)?;
    let file = ElfFile::open(staged.path()).ok().filter(is_right).ok_or("it sent another file")?;
    // The mapping outlives the name, so a cache that cannot be written costs only the next run.
    drop(cache.map(|path| staged.persist(path)));
    Ok(file)
}
