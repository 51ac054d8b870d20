//! Commands from a script, through one FIFO, and their acknowledgements, through another.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use super::RecordError;

const MAX_LINE: usize = 256;
/// How long the last acknowledgement waits for a script that has not opened its FIFO yet.
const LAST_ACK_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ControlCommand {
    Snapshot,
    Pause,
    Resume,
    Stop,
    Unknown,
}

pub(super) struct Control {
    commands: File,
    acks: Option<(PathBuf, File)>,
    partial_line: Vec<u8>,
    unanswered: usize,
}

impl Control {
    pub fn open(commands: &Path, acks: Option<&Path>) -> Result<Self, RecordError> {
        let with_path = |path: &Path| Ok::<_, RecordError>((path.to_owned(), open_fifo(path)?));
        Ok(Self {
            commands: open_fifo(commands)?,
            acks: acks.map(with_path).transpose()?,
            partial_line: Vec::new(),
            unanswered: 0,
        })
    }

    /// The commands that have arrived, one a line. Each must get one answer.
    pub fn take_commands(&mut self) -> Vec<ControlCommand> {
        let mut bytes = [0; 4096];
        let count = self.commands.read(&mut bytes).unwrap_or(0);
        let mut commands = Vec::new();
        for &byte in &bytes[..count] {
            if byte == b'\n' {
                commands.extend(parse(std::mem::take(&mut self.partial_line).trim_ascii()));
            } else if self.partial_line.len() < MAX_LINE {
                self.partial_line.push(byte);
            }
        }
        self.unanswered += commands.len();
        commands
    }

    pub fn answer(&mut self, answer: &str) {
        self.unanswered -= 1;
        if let Some((_, acks)) = &mut self.acks {
            // A script that reads no answers fills the FIFO, and must not stop the recording.
            let _ = acks.write(format!("{answer}\n").as_bytes());
        }
    }

    /// Answers the commands that the end of the recording left open.
    pub fn close(mut self, answer: &str) {
        self.take_commands();
        let Some((path, own_end)) = self.acks.take().filter(|_| self.unanswered > 0) else {
            return;
        };
        // What is written to a FIFO dies with its last descriptor, so a reader must have it open
        // before we go. A blocking open waits for that once we are no longer a reader ourselves.
        // We stay a writer throughout, or a reader that is there already would see an end.
        let mut options = File::options();
        let _writer = options.write(true).custom_flags(libc::O_NONBLOCK).open(&path);
        drop(own_end);
        let answers = format!("{answer}\n").repeat(self.unanswered);
        let (done, wait) = mpsc::channel();
        let _ = std::thread::Builder::new().spawn(move || {
            let fifo = File::options().write(true).open(path);
            done.send(fifo.and_then(|mut fifo| fifo.write_all(answers.as_bytes())))
        });
        let _ = wait.recv_timeout(LAST_ACK_PATIENCE);
    }
}

impl AsFd for Control {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.commands.as_fd()
    }
}

fn parse(line: &[u8]) -> Option<ControlCommand> {
    Some(match line {
        b"" => return None,
        b"snapshot" => ControlCommand::Snapshot,
        b"pause" => ControlCommand::Pause,
        b"resume" => ControlCommand::Resume,
        b"stop" => ControlCommand::Stop,
        _ => ControlCommand::Unknown,
    })
}

/// Opens both ends, so that neither side waits for the other and no writer's exit is an end.
fn open_fifo(path: &Path) -> Result<File, RecordError> {
    let open = || {
        if !path.metadata()?.file_type().is_fifo() {
            return Err(io::Error::other("it is another kind of file"));
        }
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NONBLOCK);
        options.open(path)
    };
    open().map_err(|error| RecordError::Fifo { path: path.to_owned(), error })
}
