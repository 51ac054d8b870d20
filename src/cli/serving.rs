//! Starts the viewer's server, says where it is, and opens a browser.

use std::env;
use std::error::Error;
use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread::JoinHandle;

use super::outcome::{NOT_MET, Outcome, say};
use super::progress::with_progress;
use super::trust;
use crate::Recording;
use crate::view::{Content, Explorer, Exploring, Server, Ui};

const BROWSER: &str = "In the browser";

#[derive(clap::Args)]
pub struct Serving {
    /// A local copy of Perfetto's UI: the directory with its index.html
    #[arg(long, value_name = "DIR", help_heading = BROWSER)]
    ui_dir: Option<PathBuf>,
    /// Another site with Perfetto's UI [default: https://ui.perfetto.dev]
    #[arg(long, value_name = "URL", value_parser = parse_url, conflicts_with = "ui_dir", help_heading = BROWSER)]
    ui_url: Option<String>,
    /// The port on 127.0.0.1 [default: any free one]
    #[arg(long, value_name = "N", help_heading = BROWSER)]
    port: Option<u16>,
    /// Only print the address
    #[arg(long, help_heading = BROWSER)]
    no_browser: bool,
    /// Then the address goes to standard error.
    #[arg(skip)]
    pub is_stdout_taken: bool,
}

/// What the terminal is to hear of a recording's gaps and warnings.
#[derive(Clone, Copy, PartialEq)]
pub enum Gaps {
    Tell,
    AlreadyTold,
    /// Tell them, and serve nothing if there are any.
    Refuse,
}

fn parse_url(text: &str) -> Result<String, &'static str> {
    let rest =
        ["https://", "http://"].into_iter().find_map(|scheme| text.trim().strip_prefix(scheme));
    match rest {
        Some(rest) if !rest.is_empty() && !rest.contains(char::is_whitespace) => {
            Ok(text.trim().into())
        }
        _ => Err("expected an address that starts with https:// or http://"),
    }
}

impl Serving {
    /// Refuses flags that cannot work, before anything is decoded.
    pub fn check(&self, will_serve: bool) -> Result<(), String> {
        let Self { ui_dir, ui_url, port, no_browser, .. } = self;
        if !will_serve && (ui_dir.is_some() || ui_url.is_some() || port.is_some() || *no_browser) {
            return Err("--ui-dir, --ui-url, --port and --no-browser need --open".into());
        }
        self.ui().map(drop)
    }

    /// Serves a timeline until the process is ended.
    pub fn show(&self, path: &Path) -> Outcome {
        let timeline = File::open(path).map_err(crate::Error::reading(path))?;
        wait_for(self.start(Content::Timeline(timeline), path)?)
    }

    /// Serves a recording until the process is ended.
    pub fn explore(&self, recording: Recording, exploring: Exploring, gaps: Gaps) -> Outcome {
        let (source, is_strict) = (named_path(&recording).to_owned(), gaps == Gaps::Refuse);
        let explorer = Arc::new(Explorer::new(recording, exploring, trust::lines)?);
        let start = || self.start(Content::Recording(explorer.clone()), &source);
        let early = (!is_strict).then(start).transpose()?;
        let overview = with_progress("indexing", |progress| explorer.prepare(progress))?;
        overview.trust.iter().filter(|_| gaps != Gaps::AlreadyTold).for_each(say);
        if is_strict && !overview.is_whole {
            say("--strict: the trace is not whole");
            return Ok(NOT_MET.into());
        }
        wait_for(early.map_or_else(start, Ok)?)
    }

    fn ui(&self) -> Result<Ui, String> {
        let site = || Ok(Ui::At(self.ui_url.clone().unwrap_or(Ui::PERFETTO.into())));
        self.ui_dir.as_deref().map_or_else(site, Ui::in_folder)
    }

    fn start(&self, content: Content, source: &Path) -> Result<JoinHandle<()>, Box<dyn Error>> {
        let title = source.file_name().unwrap_or_default().to_string_lossy().into();
        let server =
            Server::bind(self.port.unwrap_or(0), content, title, self.ui()?).map_err(|cause| {
                format!("cannot listen on 127.0.0.1: {cause}; choose another --port")
            })?;
        let (ssh, url) = (env::var("SSH_CONNECTION").ok(), server.url());
        if let Some(connection) = &ssh {
            say(format_args!(
                "On your own machine, run this, and then open the address:\n  {}",
                forwarding_command(connection, server.port)
            ));
        }
        say("Serving until Ctrl-C, at:");
        if self.is_stdout_taken {
            say(&url);
        } else {
            writeln!(std::io::stdout(), "{url}")?;
        }
        if !self.no_browser {
            open_browser(&url, ssh.is_some());
        }
        Ok(server.start()?)
    }
}

/// A recording that is a folder goes by that folder's name.
fn named_path(recording: &Recording) -> &Path {
    let path = &*recording.capture.path;
    let folder = path.parent().filter(|folder| folder.file_name().is_some());
    folder.filter(|_| path.ends_with("data")).unwrap_or(path)
}

fn wait_for(server: JoinHandle<()>) -> Outcome {
    drop(server.join());
    Err("the server has stopped; please report this".into())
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
