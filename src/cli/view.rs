//! `ptrace-rs view`.

use std::env;
use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use super::input::{DEFAULT_INPUT, Reading};
use super::outcome::{NOT_MET, Outcome, say};
use super::timeline::{decode, default_shape};
use super::trust;
use crate::recording::file_kind::FileKind;
use crate::recording::map_file;
use crate::view::Server;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  ptrace-rs view                                 the newer of trace.fxt and perf.data
  ptrace-rs view slow.fxt --ui-dir perfetto-ui   with no internet")]
pub struct Arguments {
    /// A timeline, or a recording to decode first
    #[arg(value_name = "TIMELINE|INPUT")]
    path: Option<PathBuf>,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    reading: Reading,
}

#[derive(clap::Args, Default)]
struct Serving {
    /// A local copy of Perfetto's UI: the directory with its index.html
    #[arg(long, value_name = "DIR")]
    ui_dir: Option<PathBuf>,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address
    #[arg(long)]
    no_browser: bool,
}

pub fn run(arguments: Arguments) -> Outcome {
    let Arguments { path, serving, reading } = arguments;
    let changed = |path: &PathBuf| path.metadata().and_then(|file| file.modified()).ok();
    let newest = ["trace.fxt", DEFAULT_INPUT].map(PathBuf::from).into_iter().max_by_key(changed);
    let path = path.or(newest).unwrap_or_default();
    if is_timeline(&path) {
        serving.serve(open(&path)?, &path)?;
        return Ok(ExitCode::SUCCESS);
    }
    let recording = reading.open(&path)?;
    let scratch = tempfile::tempdir().map_err(crate::Error::writing(&env::temp_dir()))?;
    let timeline = scratch.path().join("trace.fxt");
    let stats = decode(&recording, &reading.options(), &default_shape(), &timeline)?;
    trust::print(&stats);
    if reading.strict && !trust::is_whole(&stats) {
        return Ok(NOT_MET.into());
    }
    let file = open(&timeline)?;
    // The file lives on without a name, so Ctrl-C leaves nothing behind.
    drop((scratch, recording));
    serving.serve(file, &path)?;
    Ok(ExitCode::SUCCESS)
}

/// Serves a timeline until the process is ended.
pub fn show(path: &Path) -> Result<(), Box<dyn Error>> {
    Serving::default().serve(open(path)?, path)
}

fn open(path: &Path) -> crate::Result<File> {
    File::open(path).map_err(crate::Error::reading(path))
}

fn is_timeline(path: &Path) -> bool {
    map_file(path).is_ok_and(|file| FileKind::inside(&file) == FileKind::Timeline)
}

impl Serving {
    fn serve(&self, timeline: File, source: &Path) -> Result<(), Box<dyn Error>> {
        let checked = |directory: &PathBuf| {
            directory
                .canonicalize()
                .ok()
                .filter(|root| root.join("index.html").is_file())
                .ok_or_else(|| {
                    format!(
                        "{} has no index.html; --ui-dir takes a built copy of Perfetto's UI",
                        directory.display()
                    )
                })
        };
        let ui_dir = self.ui_dir.as_ref().map(checked).transpose()?;
        let title = source.file_name().unwrap_or_default().to_string_lossy().into();
        let server =
            Server::bind(self.port.unwrap_or(0), timeline, title, ui_dir).map_err(|cause| {
                format!("cannot listen on 127.0.0.1: {cause}; choose another --port")
            })?;
        let ssh = env::var("SSH_CONNECTION").ok();
        if let Some(connection) = &ssh {
            say(format_args!(
                "On your own machine, run this, and then open the address:\n  {}",
                forwarding_command(connection, server.port)
            ));
        }
        say("Serving the timeline until Ctrl-C, at:");
        writeln!(std::io::stdout(), "{}", server.url())?;
        if !self.no_browser {
            open_browser(&server.url(), ssh.is_some());
        }
        server.run();
        Ok(())
    }
}

/// `connection` is the client's address and port, and then ours.
fn forwarding_command(connection: &str, port: u16) -> String {
    let mut ours = connection.split(' ').skip(2);
    let host = ours.next().unwrap_or("HOST");
    let ssh_port = ours.next().filter(|&port| port != "22").map(|port| format!("-p {port} "));
    let user = env::var("SUDO_USER").or_else(|_| env::var("USER")).map(|user| user + "@");
    format!(
        "ssh -N -L {port}:127.0.0.1:{port} {}{}{host}",
        ssh_port.unwrap_or_default(),
        user.unwrap_or_default()
    )
}

/// The address is printed too, so a failure costs only a click.
fn open_browser(url: &str, is_remote: bool) {
    let has_desktop = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    let usual =
        if cfg!(target_os = "macos") { Some("open") } else { has_desktop.then_some("xdg-open") };
    let Some(program) = env::var_os("BROWSER").or(usual.filter(|_| !is_remote).map(Into::into))
    else {
        return;
    };
    let started = Command::new(program)
        .arg(url)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn();
    if let Ok(mut browser) = started {
        std::thread::spawn(move || browser.wait());
    }
}
