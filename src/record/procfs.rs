//! What /proc says about processes.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::recording::write::ProcessMapping;

/// What we use of `/proc/TID/status`.
pub(crate) struct Status {
    pub pid: u32,
    pub parent: u32,
    pub uid: u32,
    pub capabilities: u64,
}

pub(crate) fn status(tid: u32) -> io::Result<Status> {
    let bytes = fs::read(format!("/proc/{tid}/status"))?;
    let text = String::from_utf8_lossy(&bytes);
    let field = |name: &str, radix| {
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        u64::from_str_radix(line.split_whitespace().next()?, radix).ok()
    };
    let parse = || {
        Some(Status {
            pid: field("Tgid:", 10)? as u32,
            parent: field("PPid:", 10)? as u32,
            uid: field("Uid:", 10)? as u32,
            capabilities: field("CapEff:", 16)?,
        })
    };
    parse().ok_or_else(|| io::ErrorKind::InvalidData.into())
}

/// The affinity of a thread, given by its id or as `thread-self`.
pub(super) fn allowed_cpus(thread: impl Display) -> Option<Vec<u32>> {
    let bytes = fs::read(format!("/proc/{thread}/status")).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    let list = text.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"))?;
    Some(crate::units::parse_ids(list.trim()).ok()?.0)
}

fn numbered_entries(directory: &str) -> Vec<u32> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut numbers: Vec<u32> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

pub(crate) fn processes() -> Vec<u32> {
    numbered_entries("/proc")
}

/// Empty once the process is gone.
pub(crate) fn threads(pid: u32) -> Vec<u32> {
    numbered_entries(&format!("/proc/{pid}/task"))
}

pub(crate) fn thread_name(pid: u32, tid: u32) -> Option<Vec<u8>> {
    let mut name = fs::read(format!("/proc/{pid}/task/{tid}/comm")).ok()?;
    name.pop();
    Some(name)
}

/// The arguments joined by spaces. Empty for a kernel thread.
pub(crate) fn command_line(pid: u32) -> String {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let line = String::from_utf8_lossy(&bytes).replace(char::is_control, " ");
    line.trim_end().to_owned()
}

/// A thread through which the process's memory shows: a leader that has exited shows none.
pub(crate) fn live_thread(pid: u32) -> u32 {
    let has_memory = |tid: &u32| fs::read_link(format!("/proc/{tid}/exe")).is_ok();
    let other_thread = || threads(pid).into_iter().find(has_memory);
    Some(pid).filter(has_memory).or_else(other_thread).unwrap_or(pid)
}

/// Empty for a kernel thread, and for a process that is gone or not ours to see.
pub(crate) fn executable_mappings(pid: u32) -> Vec<ProcessMapping> {
    let maps = fs::read(format!("/proc/{}/maps", live_thread(pid))).unwrap_or_default();
    let lines = maps.split(|&byte| byte == b'\n');
    lines.filter_map(parse_executable_mapping).collect()
}

fn parse_executable_mapping(line: &[u8]) -> Option<ProcessMapping> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    let permissions = text().filter(|permissions| permissions.contains('x'))?;
    let file_offset = hex(text()?)?;
    let (major, minor) = text()?.split_once(':')?;
    let inode = text()?.parse().ok()?;
    let name = fields.next().unwrap_or_default().trim_ascii_start();
    let flag = |letter, value| if permissions.contains(letter) { value as u32 } else { 0 };
    Some(ProcessMapping {
        start: hex(start)?,
        length: hex(end)?.checked_sub(hex(start)?)?,
        file_offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode,
        protection: flag('r', libc::PROT_READ)
            | flag('w', libc::PROT_WRITE)
            | flag('x', libc::PROT_EXEC),
        flags: flag('s', libc::MAP_SHARED) | flag('p', libc::MAP_PRIVATE),
        path: match name {
            b"" => "//anon".into(),
            _ => OsStr::from_bytes(name).into(),
        },
    })
}

/// The names under which a process's mapped file may be opened, the surest first. The file may
/// have been deleted or replaced, or may lie in a container.
fn ways_to_file(pid: u32, mapping: &ProcessMapping) -> [PathBuf; 4] {
    let (start, end) = (mapping.start, mapping.start + mapping.length);
    let process = PathBuf::from(format!("/proc/{}", live_thread(pid)));
    let relative = mapping.path.strip_prefix("/").unwrap_or(&mapping.path);
    [
        process.join("root").join(relative),
        process.join(format!("map_files/{start:x}-{end:x}")),
        process.join("exe"),
        mapping.path.clone(),
    ]
}

/// Opens the very file that a process has mapped.
pub(super) fn open_mapped_file(pid: u32, mapping: &ProcessMapping) -> Option<File> {
    // Opening a device could have effects, so the kind is checked first.
    let is_the_file = |path: &PathBuf| {
        fs::metadata(path).is_ok_and(|found| found.is_file() && mapping.has_inode(found.ino()))
    };
    let ways = ways_to_file(pid, mapping).into_iter();
    ways.filter(is_the_file).find_map(|path| File::open(path).ok())
}

/// A path to an open file that still works after the file is renamed or deleted.
pub(super) fn path_of_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

/// The path of the process's own program, as its mappings spell it.
pub(crate) fn program_path(pid: u32) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{}/exe", live_thread(pid))).ok()
}

/// Where the dynamic loader will jump when it has loaded the program's libraries.
pub(crate) fn entry_point(pid: u32) -> Option<u64> {
    let vector = fs::read(format!("/proc/{pid}/auxv")).ok()?;
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
    // A 32-bit process has 32-bit entries.
    [8, 4].into_iter().find_map(|width| {
        let mut entries = vector.chunks_exact(2 * width);
        let entry = entries.find(|entry| number(&entry[..width]) == libc::AT_ENTRY)?;
        Some(number(&entry[width..]))
    })
}

/// The trimmed text of a one-line file in /proc or /sys.
pub(crate) fn setting(path: impl AsRef<Path>) -> Option<String> {
    Some(fs::read_to_string(path).ok()?.trim().to_owned())
}

/// `None` for a process that has exited, or is another user's.
pub(super) fn open_memory(pid: u32) -> Option<std::fs::File> {
    std::fs::File::open(format!("/proc/{}/mem", live_thread(pid))).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mappings_keep_odd_names_and_skip_data() {
        let line = b"7f10-7f30 r-xp 00002000 fe:01 77       /opt/my app/lib.so (deleted)";
        let mapping = parse_executable_mapping(line).unwrap();
        assert_eq!((mapping.start, mapping.length), (0x7f10, 0x20));
        assert_eq!((mapping.file_offset, mapping.device), (0x2000, (0xfe, 1)));
        assert_eq!((mapping.inode, mapping.protection), (77, 5));
        assert_eq!(mapping.path, Path::new("/opt/my app/lib.so (deleted)"));

        let anonymous = parse_executable_mapping(b"1000-2000 rwxp 00000000 00:00 0 ").unwrap();
        assert_eq!(anonymous.path.as_os_str(), "//anon");
        assert!(parse_executable_mapping(b"1000-2000 rw-p 00000000 00:00 0  [heap]").is_none());
    }
}
