//! What the server has: a page, the timeline, and perhaps a copy of Perfetto's UI.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::http::Resource;
use crate::recording::file_kind::{Compression, FileKind};

const PERFETTO: &str = "https://ui.perfetto.dev/";

pub struct Site {
    /// Every path starts with it, which keeps this machine's other users out.
    pub secret: String,
    pub timeline: File,
    pub title: String,
    pub ui_dir: Option<PathBuf>,
}

/// Reads a file that other requests are reading too.
struct SharedReader<'a>(&'a File, u64);

impl Read for SharedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

impl Site {
    pub fn get(&self, path: &str) -> Option<Resource<'_>> {
        let text = |media_type, text: String| {
            Some(Resource { media_type, body: Box::new(Cursor::new(text)) })
        };
        match path.strip_prefix('/')?.strip_prefix(&self.secret)?.strip_prefix('/')? {
            "" => text("text/html; charset=utf-8", include_str!("page.html").into()),
            "page.js" => text("text/javascript", include_str!("page.js").into()),
            "settings" => {
                let ui = if self.ui_dir.is_some() { "ui/" } else { PERFETTO };
                text(
                    "application/json",
                    serde_json::json!({ "ui": ui, "title": self.title }).to_string(),
                )
            }
            "trace" => Some(Resource {
                media_type: "application/octet-stream",
                body: self.timeline().ok()?,
            }),
            path => ui_file(self.ui_dir.as_ref()?, path.strip_prefix("ui/")?),
        }
    }

    /// Perfetto unpacks gzip itself, but not zstd.
    fn timeline(&self) -> io::Result<Box<dyn Read + '_>> {
        let (mut magic, reader) = ([0; 4], SharedReader(&self.timeline, 0));
        self.timeline.read_exact_at(&mut magic, 0)?;
        Ok(if FileKind::of(&magic) == FileKind::Compressed(Compression::Zstd) {
            Box::new(zstd::Decoder::new(reader)?)
        } else {
            Box::new(reader)
        })
    }
}

/// `root` is canonical.
fn ui_file(root: &Path, path: &str) -> Option<Resource<'static>> {
    let path = root.join(if path.is_empty() { "index.html" } else { path }).canonicalize().ok();
    let path = path.filter(|path| path.starts_with(root) && path.is_file())?;
    let media_type = match path.extension().and_then(|extension| extension.to_str()) {
        Some("html") => "text/html; charset=utf-8",
        Some("js") => "text/javascript",
        Some("css") => "text/css",
        Some("json") => "application/json",
        Some("wasm") => "application/wasm",
        Some("svg") => "image/svg+xml",
        Some("png") => "image/png",
        _ => "application/octet-stream",
    };
    Some(Resource { media_type, body: Box::new(File::open(path).ok()?) })
}
