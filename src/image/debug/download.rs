//! One download from a debuginfod server. Only the `debuginfod` feature compiles it.

use std::collections::BTreeSet;
use std::error::Error;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;
use std::{env, fs};

const DEFAULT_TIMEOUT_SECONDS: u64 = 10;
const MAX_DOWNLOAD_TIME: Duration = Duration::from_secs(600);
const MAX_BYTES: u64 = 16 << 30;

/// A server that did not answer is not asked again, or every library would wait for it in turn.
static SILENT_SERVERS: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Saves the file as `cache`. `None` if the server does not have it, or has failed to answer before.
/// `open` refuses a file that is the wrong one.
pub fn from_server<T>(
    server: &str,
    resource: &str,
    cache: Option<&Path>,
    open: impl Fn(&Path) -> Option<T>,
) -> Result<Option<T>, String> {
    let silent_servers = || SILENT_SERVERS.lock().unwrap_or_else(PoisonError::into_inner);
    if silent_servers().contains(server) {
        return Ok(None);
    }
    let url = format!("{}/buildid/{resource}", server.trim_end_matches('/'));
    download(&url, cache, open).map(Some).or_else(|error| {
        match error.downcast_ref() {
            Some(ureq::Error::StatusCode(404)) => return Ok(None),
            Some(ureq::Error::StatusCode(_)) | None => {}
            Some(_) => _ = silent_servers().insert(server.into()),
        }
        Err(format!("debuginfod at {server} failed: {error}; check or unset DEBUGINFOD_URLS"))
    })
}

fn download<T>(
    url: &str,
    cache: Option<&Path>,
    open: impl Fn(&Path) -> Option<T>,
) -> Result<T, Box<dyn Error>> {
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
    let file = open(staged.path()).ok_or("it sent another file")?;
    // The mapping outlives the name, so a cache that cannot be written costs only the next run.
    drop(cache.map(|path| staged.persist(path)));
    Ok(file)
}
