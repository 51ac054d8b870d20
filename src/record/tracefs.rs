//! Looks tracepoints up in tracefs.

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::PathBuf;

use super::sys;
use crate::recording::write::Tracepoint;

pub(super) struct Tracefs {
    events: PathBuf,
    /// Where it is not mounted: a mount that only this process can reach.
    _own_mount: Option<OwnedFd>,
}

impl Tracefs {
    pub fn open() -> io::Result<Self> {
        let mounted = ["/sys/kernel/tracing/events", "/sys/kernel/debug/tracing/events"];
        if let Some(events) = mounted.map(PathBuf::from).into_iter().find(|path| path.is_dir()) {
            return Ok(Self { events, _own_mount: None });
        }
        let mount = sys::mount_detached(c"tracefs")?;
        let events = format!("/proc/self/fd/{}/events", mount.as_raw_fd()).into();
        Ok(Self { events, _own_mount: Some(mount) })
    }

    /// Takes a name such as `sched:sched_waking`.
    pub fn tracepoint(&self, name: &str) -> io::Result<Tracepoint> {
        let (system, event) = name.split_once(':').ok_or(io::ErrorKind::NotFound)?;
        let read = |path: &str| {
            // A header ends after the first read, so that must be a large one.
            let mut file = BufReader::new(File::open(self.events.join(path))?);
            file.fill_buf()?;
            io::read_to_string(file)
        };
        Ok(Tracepoint {
            system: system.into(),
            format: read(&format!("{system}/{event}/format"))?,
            header_page: read("header_page")?,
            header_event: read("header_event")?,
        })
    }

    /// The names that are most like `wanted`.
    fn similar(&self, wanted: &str) -> Vec<String> {
        const MOST: usize = 5;
        let folders = |path: PathBuf| {
            let entries = path.read_dir().into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            folders.map(|folder| folder.file_name().to_string_lossy().into_owned())
        };
        let mut names = Vec::from_iter(folders(self.events.clone()).flat_map(|system| {
            folders(self.events.join(&system)).map(move |event| format!("{system}:{event}"))
        }));
        names.sort_by_cached_key(|name| (strsim::levenshtein(name, wanted), name.clone()));
        names.truncate(MOST);
        names
    }
}

/// For a tracepoint that the user has named. The error has the cause and the remedy.
pub(super) fn look_up(name: &str) -> Result<Tracepoint, String> {
    let unreadable = |error| {
        format!(
            "cannot look up the tracepoint `{name}` in tracefs: {error}; record as root, or have \
             /sys/kernel/tracing mounted and readable"
        )
    };
    let tracefs = Tracefs::open().map_err(unreadable)?;
    tracefs.tracepoint(name).map_err(|error| match error.kind() {
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => format!(
            "this kernel has no tracepoint `{name}`; the nearest are {}",
            tracefs.similar(name).join(", ")
        ),
        _ => unreadable(error),
    })
}
