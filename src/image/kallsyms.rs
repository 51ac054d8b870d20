//! `kallsyms`, the kernel's own list of its symbols.

/// A line such as `ffffffff81000000 T _stext` or `ffffffffc0001000 t probe\t[module]`.
#[derive(Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    /// Zero if the kernel hides its addresses.
    pub address: u64,
    pub is_code: bool,
    pub is_local: bool,
    pub name: &'a [u8],
}

/// Lines that make no sense are passed over.
pub fn entries(text: &[u8]) -> impl Iterator<Item = Entry<'_>> {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let mut start = 0;
    memchr::memchr_iter(b'\n', text)
        .chain([text.len()])
        .filter_map(move |end| parse_line(&text[std::mem::replace(&mut start, end + 1)..end]))
}

/// Of the name that `rest` starts with. A copy may have gained CRLF, or spaces for its tabs.
pub fn name_length(rest: &[u8]) -> usize {
    rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len())
}

/// The address of the first symbol with this name.
pub fn address_of(text: &[u8], name: &str) -> Option<u64> {
    entries(text).find(|entry| entry.name == name.as_bytes()).map(|entry| entry.address)
}

#[inline]
fn parse_line(line: &[u8]) -> Option<Entry<'_>> {
    let (digits, [b' ', kind, b' ', name @ ..]) =
        line.trim_ascii_end().split_first_chunk::<16>()?
    else {
        return None;
    };
    let name = match name {
        [.., b']'] => &name[..name_length(name)],
        _ => name,
    };
    let digits = u128::from_be_bytes(*digits);
    Some(Entry {
        address: hex_value((digits >> 64) as u64) << 32 | hex_value(digits as u64),
        is_code: matches!(kind, b't' | b'T' | b'w' | b'W'),
        is_local: kind.is_ascii_lowercase(),
        name,
    })
}

/// The value of eight hexadecimal digits, all at once, since a kernel has over 100,000 symbols.
fn hex_value(digits: u64) -> u64 {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    // Letters have bit 6 set, and their low bits count from 1.
    let nibbles = ((digits & (15 * EACH_BYTE)) + 9 * (digits >> 6 & EACH_BYTE)) & (15 * EACH_BYTE);
    let bytes = (nibbles | nibbles >> 4) & 0x00ff_00ff_00ff_00ff;
    let halves = (bytes | bytes >> 8) & 0x0000_ffff_0000_ffff;
    (halves | halves >> 16) & 0xffff_ffff
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_give_their_address_kind_and_bare_name() {
        let text = b"0123456789abcdef T _stext\nnonsense\n\nffffffffC0A01000 t probe\t[module]\n0000000000000000 D data";
        let entry = |address, is_code, is_local, name| Entry { address, is_code, is_local, name };
        let expected = [
            entry(0x0123_4567_89ab_cdef, true, false, &b"_stext"[..]),
            entry(0xffff_ffff_c0a0_1000, true, true, b"probe"),
            entry(0, false, false, b"data"),
        ];
        assert_eq!(Vec::from_iter(entries(text)), expected);
    }
}
