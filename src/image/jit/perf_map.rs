//! `/tmp/perf-PID.map`: a line of address, size and name for each function that a JIT has made.

use std::ops::Range;

pub struct Line {
    pub addresses: Range<u64>,
    pub name: String,
    /// The length of the file once this line was in it.
    pub end: u64,
}

/// Lines that make no sense are passed over.
pub fn parse(bytes: &[u8]) -> impl Iterator<Item = Line> {
    let mut end = 0;
    bytes.split_inclusive(|&byte| byte == b'\n').filter_map(move |line| {
        end += line.len() as u64;
        let line = String::from_utf8_lossy(line);
        let (start, rest) = number(&line)?;
        let (size, name) = number(rest)?;
        let name = Some(name.trim()).filter(|name| !name.is_empty())?.into();
        Some(Line { addresses: start..start.checked_add(size)?, name, end })
    })
}

fn number(text: &str) -> Option<(u64, &str)> {
    let (digits, rest) = text.trim_start().split_once([' ', '\t'])?;
    let digits = digits.strip_prefix("0x").or(digits.strip_prefix("0X")).unwrap_or(digits);
    Some((u64::from_str_radix(digits, 16).ok()?, rest))
}
