//! The kernel's own list of its symbols.

use crate::image::location::Location;
use crate::image::symbols::{Symbol, Symbols};

/// Reads the code symbols from lines such as `ffffffff81000000 T _stext` or `... t probe\t[module]`.
/// A list whose addresses were hidden gives none.
pub fn parse(text: &[u8]) -> Symbols {
    let mut symbols = Vec::with_capacity(text.len() / 64);
    let mut start = 0;
    for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
        symbols.extend(parse_line(text, &text[start..end]));
        start = end + 1;
    }
    Symbols::new(text, symbols)
}

fn parse_line(text: &[u8], line: &[u8]) -> Option<Symbol> {
    let (
        [b'f', b'f', b'f', b'f', b'f', b'f', digits @ ..],
        [b' ', kind @ (b't' | b'T' | b'w' | b'W'), b' ', name @ ..],
    ) = line.split_first_chunk::<16>()?
    else {
        return None;
    };
    let offset = digits
        .iter()
        .fold(0, |value, &digit| value << 4 | u64::from((digit & 15) + 9 * (digit >> 6)));
    let name = match name {
        [.., b']'] => &name[..memchr::memchr(b'\t', name)?],
        _ => name,
    };
    // A section's bounds share an address with a function, and would hide its name.
    let is_bound =
        name.starts_with(b"_") && (name.ends_with(b"text_start") || name.ends_with(b"text_end"));
    (!is_bound).then(|| {
        Symbol::new(text, name, offset & Location::MAX_OFFSET, 0, kind.is_ascii_lowercase())
    })
}
