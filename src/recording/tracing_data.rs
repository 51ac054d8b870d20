//! perf's `TRACING_DATA` section: the formats of tracepoints, whose fields move between kernels.

use super::cursor::Cursor;

pub const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// Where a field is in a sample's raw data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    offset: usize,
    size: usize,
    /// It holds the place of its value, which comes after the fields of a fixed size.
    is_indirect: bool,
}

impl Field {
    fn bytes(self, raw: &[u8]) -> Option<&[u8]> {
        raw.get(self.offset..)?.get(..self.size)
    }

    pub fn number(self, raw: &[u8]) -> Option<u64> {
        let mut word = [0; 8];
        word.get_mut(..self.size)?.copy_from_slice(self.bytes(raw)?);
        Some(u64::from_le_bytes(word))
    }

    pub fn text(self, raw: &[u8]) -> Option<&[u8]> {
        let bytes = match self.is_indirect {
            true => raw.get(usize::from(self.number(raw)? as u16)..)?,
            false => self.bytes(raw)?,
        };
        Some(Cursor(bytes).until_nul())
    }
}

/// A tracepoint's `format` file in tracefs.
#[derive(Clone, Copy)]
pub struct Format<'a> {
    pub system: &'a str,
    pub text: &'a str,
}

impl Format<'_> {
    fn heading(&self, key: &str) -> Option<&str> {
        self.text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
    }

    /// The `config` of its events.
    pub fn id(&self) -> Option<u64> {
        self.heading("ID:")?.parse().ok()
    }

    /// As in `sched:sched_waking`.
    pub fn name(&self) -> Option<String> {
        Some(format!("{}:{}", self.system, self.heading("name:")?))
    }

    /// Reads a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
    pub fn field(&self, name: &str) -> Option<Field> {
        self.text.lines().find_map(|line| {
            let mut parts = line.split(';').map(str::trim);
            let declaration = parts.next()?.strip_prefix("field:")?;
            let declared = declaration.rsplit([' ', '*']).next()?.split('[').next()?;
            let mut number = |key| parts.next()?.strip_prefix(key)?.parse().ok();
            let (offset, size) = (number("offset:")?, number("size:")?);
            let is_indirect = declaration.starts_with("__data_loc");
            (declared == name).then_some(Field { offset, size, is_indirect })
        })
    }
}

/// The formats in a section, up to any damage.
pub fn formats(section: &[u8]) -> Vec<Format<'_>> {
    let mut formats = Vec::new();
    read_formats(section, &mut formats);
    formats
}

fn read_formats<'a>(section: &'a [u8], formats: &mut Vec<Format<'a>>) -> Option<()> {
    fn string<'a>(rest: &mut Cursor<'a>) -> Option<&'a str> {
        let text = rest.until_nul();
        rest.bytes(text.len() as u64 + 1)?;
        str::from_utf8(text).ok()
    }
    let rest = &mut Cursor(section.strip_prefix(MAGIC)?);
    let (_version, _byte_order_and_sizes) = (string(rest)?, rest.bytes(6)?);
    for _header_of_page_and_event in 0..2 {
        string(rest)?;
        rest.list(1)?;
    }
    for _format_of_ftrace in 0..rest.u32()? {
        rest.list(1)?;
    }
    for _ in 0..rest.u32()? {
        let system = string(rest)?;
        for _ in 0..rest.u32()? {
            formats.extend(str::from_utf8(rest.list(1)?).map(|text| Format { system, text }));
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_found_by_name_whether_they_are_in_place_or_not() {
        let text = "name: sched_waking\nID: 321\nformat:\n\
            \tfield:int common_pid;\toffset:0;\tsize:2;\tsigned:1;\n\n\
            \tfield:char old_comm[4];\toffset:2;\tsize:4;\tsigned:0;\n\
            \tfield:__data_loc char[] comm;\toffset:6;\tsize:4;\tsigned:0;\n\
            \tfield:pid_t pid;\toffset:13;\tsize:4;\tsigned:1;\n";
        let (format, raw) = (Format { system: "sched", text }, b"\x01\x02abcd\x0a\0\x03\0ef\0");
        assert_eq!((format.id(), format.name().unwrap()), (Some(321), "sched:sched_waking".into()));
        let field = |name| format.field(name).unwrap();
        assert_eq!(field("common_pid").number(raw), Some(0x201));
        assert_eq!(field("old_comm").text(raw), Some(&b"abcd"[..]));
        assert_eq!(field("comm").text(raw), Some(&b"ef"[..]));
        assert_eq!(field("pid").number(raw), None);
        assert_eq!(format.field("prio"), None);
    }
}
