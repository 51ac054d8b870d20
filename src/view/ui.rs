//! Where the page gets Perfetto's UI from.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::http::Resource;

/// A local copy is for working offline. This keeps it from calling out, and from attaching to
/// a trace processor on this machine in place of taking the timeline.
const STAY_HERE: &str = "default-src 'self' 'unsafe-inline' 'unsafe-eval' blob: data:";

pub enum Ui {
    At(String),
    /// The path is canonical.
    In(PathBuf),
}

impl Ui {
    pub const PERFETTO: &str = "https://ui.perfetto.dev/";

    pub fn in_folder(folder: &Path) -> Result<Self, String> {
        let root = folder.canonicalize().ok().filter(|root| root.join("index.html").is_file());
        root.map(Self::In).ok_or_else(|| {
            format!(
                "{} has no index.html; --ui-dir takes a built copy of Perfetto's UI",
                folder.display()
            )
        })
    }

    /// Relative to the page.
    pub fn url(&self) -> &str {
        match self {
            Self::At(url) => url,
            Self::In(_) => "ui/",
        }
    }

    pub fn file(&self, path: &str) -> Option<Resource<'static>> {
        let Self::In(root) = self else { return None };
        let path = root.join(if path.is_empty() { "index.html" } else { path }).canonicalize().ok();
        let path = path.filter(|path| path.starts_with(root) && path.is_file())?;
        let resource = Resource::new(media_type(&path), File::open(path).ok()?);
        // Each window loads the UI afresh.
        Some(
            Resource { may_be_cached: true, ..resource }
                .with_header("Content-Security-Policy", STAY_HERE),
        )
    }
}

pub fn media_type(path: &Path) -> &'static str {
    match path.extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("json") => "application/json",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "application/octet-stream",
    }
}
