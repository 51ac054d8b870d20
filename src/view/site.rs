//! What the server has: a page, a timeline or a recording, and perhaps a copy of Perfetto's UI.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use serde_json::json;

use super::explorer::Explorer;
use super::http::{Answer, Refusal, Request, Resource};
use super::ui::{Ui, media_type};
use crate::recording::file_kind::{Compression, FileKind};

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_str!(concat!("page/", $name)))),*] };
}

const PAGE: &[(&str, &str)] = files![
    "page.html",
    "page.css",
    "page.js",
    "address.js",
    "calls.js",
    "canvas.js",
    "controls.js",
    "dom.js",
    "explanation.js",
    "functions.js",
    "history.js",
    "perfetto.js",
    "scatter.js",
    "server.js",
    "slices.js",
    "strips.js",
    "units.js",
    "window.js"
];

/// No script but the page's own can run, whatever a name from the recording holds.
const POLICY: &str =
    "default-src 'self'; frame-src *; connect-src *; img-src data:; base-uri 'none'";

pub enum Content {
    Timeline(File),
    Recording(Arc<Explorer>),
}

pub struct Site {
    /// Every path starts with it, which keeps this machine's other users out.
    pub secret: String,
    pub content: Content,
    pub title: String,
    pub ui: Ui,
}

/// Reads a file that other requests are reading too.
struct SharedReader<'a>(&'a File, u64);

impl Read for SharedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&count| self.1 += count as u64)
    }
}

impl Site {
    pub fn get(&self, request: &Request) -> Answer<'_> {
        let unknown = || {
            Refusal::not_found("no such page; open the whole address that `ptrace-rs view` printed")
        };
        let path = self.below_secret(request.path).ok_or_else(unknown)?;
        let name = if path.is_empty() { "page.html" } else { path };
        if let Some((_, text)) = PAGE.iter().find(|(known, _)| *known == name) {
            let file = Resource::new(media_type(Path::new(name)), text.as_bytes());
            return Ok(file.with_header("Content-Security-Policy", POLICY));
        }
        if let Some(path) = path.strip_prefix("ui/") {
            return self.ui.file(path).ok_or_else(unknown);
        }
        match (path, &self.content) {
            ("settings", content) => {
                let is_recording = matches!(content, Content::Recording(_));
                Ok(Resource::json(
                    &json!({ "ui": self.ui.url(), "title": self.title, "is_recording": is_recording }),
                ))
            }
            ("trace", Content::Timeline(file)) => timeline(file)
                .map_err(|cause| crate::Error::reading(Path::new(&self.title))(cause).into()),
            ("window", Content::Timeline(_)) => {
                Err(Refusal::not_found("windows come from a recording, and this is a timeline"))
            }
            (_, Content::Timeline(_)) => Err(unknown()),
            (_, Content::Recording(explorer)) => {
                explorer.get(path, request).unwrap_or_else(|| Err(unknown()))
            }
        }
    }

    /// It takes as long however much of a guess is right.
    fn below_secret<'a>(&self, path: &'a str) -> Option<&'a str> {
        let (guess, rest) = path.strip_prefix('/')?.split_once('/')?;
        let pairs = guess.bytes().zip(self.secret.bytes());
        let difference = pairs.fold(0, |difference, (one, other)| difference | (one ^ other));
        (guess.len() == self.secret.len() && difference == 0).then_some(rest)
    }
}

/// Perfetto unpacks gzip itself, but not zstd.
fn timeline(file: &File) -> io::Result<Resource<'_>> {
    let (mut magic, reader) = ([0; 4], SharedReader(file, 0));
    file.read_exact_at(&mut magic, 0)?;
    Ok(if FileKind::of(&magic) == FileKind::Compressed(Compression::Zstd) {
        Resource::new("application/octet-stream", zstd::Decoder::new(reader)?)
    } else {
        Resource::new("application/octet-stream", reader)
    })
}
