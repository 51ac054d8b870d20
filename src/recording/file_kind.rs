//! Tells what a file is by its first bytes, and what to do with one that is no recording.

use std::io::Read;
use std::path::Path;

use super::format::MAGIC;

/// How many bytes it takes to tell the kind: a tar archive's first header.
pub const TELLING_BYTES: u64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Compression {
    Gzip,
    Zstd,
    Xz,
    Bzip2,
    Lz4,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    PerfData,
    BigEndianPerfData,
    AncientPerfData,
    Timeline,
    Json,
    Text,
    Elf,
    Tar,
    Zip,
    SevenZip,
    Compressed(Compression),
    Empty,
    Unknown,
}

impl Compression {
    fn program(self) -> &'static str {
        match self {
            Self::Gzip => "gzip",
            Self::Zstd => "zstd",
            Self::Xz => "xz",
            Self::Bzip2 => "bzip2",
            Self::Lz4 => "lz4",
        }
    }
}

impl FileKind {
    pub fn of(file: &[u8]) -> Self {
        const TAR_MAGIC_AT: usize = 257;
        match file {
            [] => Self::Empty,
            _ if file.starts_with(MAGIC) => Self::PerfData,
            _ if file.starts_with(b"2ELIFREP") => Self::BigEndianPerfData,
            _ if file.starts_with(b"PERFFILE") => Self::AncientPerfData,
            [0x10, 0, 4, b'F', b'x', b'T', ..] => Self::Timeline,
            [0x7f, b'E', b'L', b'F', ..] => Self::Elf,
            [b'P', b'K', 3, 4, ..] => Self::Zip,
            [b'7', b'z', 0xbc, 0xaf, ..] => Self::SevenZip,
            [0x1f, 0x8b, ..] => Self::Compressed(Compression::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Compressed(Compression::Zstd),
            [0xfd, b'7', b'z', ..] => Self::Compressed(Compression::Xz),
            [b'B', b'Z', b'h', ..] => Self::Compressed(Compression::Bzip2),
            [4, 0x22, 0x4d, 0x18, ..] => Self::Compressed(Compression::Lz4),
            _ if file.get(TAR_MAGIC_AT..).is_some_and(|rest| rest.starts_with(b"ustar")) => {
                Self::Tar
            }
            _ if starts_with_brace(file) => Self::Json,
            _ if is_text(file) => Self::Text,
            _ => Self::Unknown,
        }
    }

    /// The kind of what [`unpacked`] gives.
    pub fn inside(file: &[u8]) -> Self {
        let mut start = Vec::new();
        // What comes before any damage is enough.
        drop(unpacked(file).take(TELLING_BYTES).read_to_end(&mut start));
        Self::of(&start)
    }

    /// Whether some command reads such a file, so that it is worth taking all of it from a stream.
    pub fn may_be_read(self) -> bool {
        use Compression::{Gzip, Zstd};
        matches!(self, Self::PerfData | Self::Json | Self::Compressed(Gzip | Zstd))
    }
}

/// Passes over blanks, a byte order mark, and the zeros of UTF-16.
fn starts_with_brace(file: &[u8]) -> bool {
    let mut start = file.iter().take(TELLING_BYTES as usize);
    start.find(|byte| !b" \t\r\n\0\xef\xbb\xbf\xfe\xff".contains(byte)) == Some(&b'{')
}

fn is_text(file: &[u8]) -> bool {
    let mut start = file.iter().take(TELLING_BYTES as usize);
    start.all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace())
}

/// The file without gzip or zstd, the two compressions that commands write.
pub fn unpacked(file: &[u8]) -> Box<dyn Read + '_> {
    match FileKind::of(file) {
        FileKind::Compressed(Compression::Gzip) => {
            Box::new(flate2::read::MultiGzDecoder::new(file))
        }
        FileKind::Compressed(Compression::Zstd) => match zstd::Decoder::with_buffer(file) {
            Ok(decoder) => Box::new(decoder),
            Err(_) => Box::new(file),
        },
        _ => Box::new(file),
    }
}

/// Says what `file` is instead of a recording, and what to do. A stream has no `path`.
pub fn explain(file: &[u8], path: Option<&Path>) -> String {
    let name = path.map_or("FILE".into(), shell_word);
    let save = if path.is_some() { "" } else { "save it to a file, " };
    let archive = |kind: &str, command: &str| {
        format!(
            "it is {kind} archive; {save}unpack it with `{command}`, and name the recording that comes out"
        )
    };
    // What xz, bzip2 and lz4 hold is not looked at, so there the name has to tell.
    let is_named_tar = || {
        let name = path.and_then(Path::file_name).unwrap_or_default().to_string_lossy();
        name.split('.').skip(1).any(|part| ["tar", "txz", "tbz", "tbz2"].contains(&part))
    };
    match (FileKind::of(file), FileKind::inside(file)) {
        (FileKind::Timeline, _) | (_, FileKind::Timeline) => format!(
            "it is a timeline (FXT), not a recording; {save}open it with `ptrace-rs view {name}`"
        ),
        (FileKind::Json, _) | (_, FileKind::Json) => "it is JSON, not a recording; only `ptrace-rs diff` reads reports".into(),
        (FileKind::Compressed(compression), inside) => {
            let program = compression.program();
            let unpack = format!("{program} -dc <{name}");
            match inside {
                FileKind::Tar => archive("a tar", &format!("tar xf {name}")),
                FileKind::Compressed(_) if is_named_tar() => {
                    archive("a tar", &format!("{unpack} | tar xf -"))
                }
                FileKind::PerfData | FileKind::Compressed(_) if path.is_none() => {
                    format!("it is compressed with {program}; pipe it through `{program} -dc` first")
                }
                FileKind::PerfData => format!(
                    "it is compressed with {program}; pipe it in with `{unpack} | ptrace-rs decode -`"
                ),
                FileKind::Compressed(_) => format!(
                    "it is compressed with {program}; pipe it in with `{unpack} | ptrace-rs decode -`, \
                     or if it is an archive, into `tar xf -`"
                ),
                _ => format!(
                    "it is compressed with {program}, and is damaged or holds no recording; `{unpack} | file -` says what it holds"
                ),
            }
        }
        (FileKind::Tar, _) => archive("a tar", &format!("tar xf {name}")),
        (FileKind::Zip, _) => archive("a zip", &format!("unzip {name}")),
        (FileKind::SevenZip, _) => archive("a 7z", &format!("7z x {name}")),
        (FileKind::Text, _) => {
            "it is text, not a perf.data file; name the recording itself, or for `diff` a file with \
             nothing but the output of `report --format json`".into()
        }
        (FileKind::Empty, _) => "it is empty; record again".into(),
        (FileKind::BigEndianPerfData, _) => {
            "it was recorded on a big-endian machine, and only x86 recordings can be read; use `perf report`".into()
        }
        (FileKind::AncientPerfData, _) => {
            "it is in the format that perf wrote until 2012; record again".into()
        }
        (FileKind::Elf, _) => {
            "it is a program (ELF), not a recording; make one with `ptrace-rs record -- PROGRAM`".into()
        }
        (FileKind::PerfData | FileKind::Unknown, _) => {
            "it is not a perf.data file; for a file of bare packets, pass --raw and --image".into()
        }
    }
}

/// The path as a shell, tar and unzip take it: as one word that is no option and no `HOST:FILE`.
fn shell_word(path: &Path) -> String {
    let text = path.to_string_lossy();
    let is_misread = path.is_relative() && (text.starts_with('-') || text.contains(':'));
    let text = if is_misread { format!("./{text}") } else { text.into_owned() };
    let is_plain =
        text.chars().all(|character| character.is_alphanumeric() || "/._-+:".contains(character));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
