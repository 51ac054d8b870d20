//! A running `view`, and requests to it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use serde_json::Value;

use super::command::{at_home, binary};
use super::{Sample, Timeline};

pub struct Viewer {
    server: Child,
    pub url: String,
}

pub struct Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Viewer {
    /// Runs a command that serves, as if over ssh. Its messages go to the sample's file `log`.
    #[track_caller]
    pub fn start(sample: &Sample, arguments: &str) -> Self {
        let mut server = at_home(&mut Command::new(binary()), &sample.folder)
            .args(arguments.split(' '))
            .arg("--no-browser")
            .env("SSH_CONNECTION", "192.0.2.1 5 192.0.2.9 2222")
            .stdout(Stdio::piped())
            .stderr(File::create(sample.path("log")).unwrap())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(server.stdout.take().unwrap()).lines().map(Result::unwrap);
        let url = lines.find(|line| line.starts_with("http://127.0.0.1:"));
        let viewer = Self { server, url: url.unwrap_or_default() };
        assert!(!viewer.url.is_empty(), "{}", sample.text("log"));
        viewer
    }

    /// Such as `127.0.0.1:4711`.
    pub fn host(&self) -> &str {
        self.url.split('/').nth(2).unwrap()
    }

    /// Sends a request's head as it is, but for `$` in place of the secret.
    pub fn send(&self, head: &str) -> TcpStream {
        let mut connection = TcpStream::connect(self.host()).unwrap();
        let head = head.replace('$', self.url.split('/').nth(3).unwrap());
        connection.write_all(format!("{head}\r\n\r\n").as_bytes()).unwrap();
        connection
    }

    /// Asks for a path below the secret, and does not wait for the answer.
    pub fn ask(&self, path: &str) -> TcpStream {
        self.send(&format!("GET /$/{path} HTTP/1.1\r\nHost: {}", self.host()))
    }

    /// Whatever `act` sends has all arrived by the time that the server looks.
    pub fn while_stopped<T>(&self, act: impl FnOnce() -> T) -> T {
        let server = Pid::from_raw(self.server.id() as i32);
        kill(server, Signal::SIGSTOP).unwrap();
        waitpid(server, Some(WaitPidFlag::WUNTRACED)).unwrap();
        let result = act();
        kill(server, Signal::SIGCONT).unwrap();
        result
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::read(self.ask(path))
    }

    #[track_caller]
    pub fn json(&self, path: &str) -> Value {
        serde_json::from_slice(&self.get(path).succeeds().body).unwrap()
    }

    #[track_caller]
    pub fn timeline(&self, path: &str) -> Timeline {
        Timeline::parse(&self.get(path).succeeds().body)
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        self.server.kill().unwrap();
        self.server.wait().unwrap();
    }
}

impl Reply {
    pub fn read(mut connection: TcpStream) -> Self {
        let mut bytes = Vec::new();
        connection.read_to_end(&mut bytes).unwrap();
        let body =
            bytes.split_off(bytes.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        let head = String::from_utf8(bytes).unwrap();
        Self { status: head.split(' ').nth(1).unwrap().parse().unwrap(), head, body }
    }

    pub fn header(&self, name: &str) -> &str {
        self.head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap()
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.status, 200, "{}", String::from_utf8_lossy(&self.body));
        self
    }

    #[track_caller]
    pub fn fails(self, status: u16, saying: &str) {
        let text = String::from_utf8_lossy(&self.body);
        assert!(self.status == status && text.contains(saying), "{}: {text}", self.status);
    }
}
