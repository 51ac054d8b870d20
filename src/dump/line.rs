//! One line of a dump: the chosen fields, as text or as JSON.

use std::fmt::Display;
use std::io::Write;
use std::sync::Arc;

use crate::stack::Timed;
use crate::text::printable;

/// A column. The names are perf's where it has the same one, and `dump --help` explains them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Comm,
    Pid,
    Tid,
    Cpu,
    Time,
    Tod,
    Flags,
    Ip,
    Sym,
    Symoff,
    Dso,
    Srcline,
    Addr,
    Target,
    Insn,
    Disasm,
    Offset,
    Packet,
    Payload,
    Tsc,
    Event,
    Period,
    Chain,
}

pub enum Value<'a> {
    Absent,
    Number(i128),
    /// Bare hexadecimal. It is a string in JSON, whose numbers many readers round.
    Address(u64),
    Time(u64),
    Text(&'a dyn Display),
    List(&'a [Arc<str>]),
}

pub struct Format {
    fields: Vec<(Field, String)>,
    is_json: bool,
}

impl Format {
    pub fn new(fields: &[Field], is_json: bool) -> Self {
        let named = fields.iter().map(|&field| (field, format!("{field:?}").to_lowercase()));
        Self { fields: named.collect(), is_json }
    }
}

/// A chunk's lines, in groups that the merge of streams keeps together.
#[derive(Default)]
pub struct Lines {
    text: Vec<u8>,
    /// The time and the offset at which each group starts.
    groups: Vec<(u64, usize)>,
}

impl Timed for Lines {
    fn time_of(&self, index: usize) -> Option<u64> {
        self.groups.get(index).map(|&(time, _)| time)
    }
}

/// Writes one field's value.
pub struct Cell<'a> {
    text: &'a mut Vec<u8>,
    is_json: bool,
}

impl Lines {
    pub fn into_text(self) -> Vec<u8> {
        self.text
    }

    pub fn group(&self, index: usize) -> &[u8] {
        &self.text[self.groups[index].1
            ..self.groups.get(index + 1).map_or(self.text.len(), |next| next.1)]
    }

    pub fn push(&mut self, format: &Format, time: u64, mut fill: impl FnMut(Field, Cell)) {
        if self.groups.last().is_none_or(|&(last, _)| last < time) {
            self.groups.push((time, self.text.len()));
        }
        for (index, (field, name)) in format.fields.iter().enumerate() {
            if format.is_json {
                self.text.extend(
                    [if index == 0 { "{\"" } else { ",\"" }, name, "\":"]
                        .into_iter()
                        .flat_map(str::bytes),
                );
            } else if index > 0 || *field == Field::Ip {
                // perf puts a space before an address, so `--fields ip` can be compared with its output.
                self.text.push(b' ');
            }
            fill(*field, Cell { text: &mut self.text, is_json: format.is_json });
        }
        self.text.extend_from_slice(if format.is_json { b"}\n" } else { b"\n" });
    }
}

impl Cell<'_> {
    pub fn put_text(self, text: Option<impl Display>) {
        self.put(text.as_ref().map_or(Value::Absent, |text| Value::Text(text)));
    }

    pub fn put(self, value: Value) {
        let text = self.text;
        // Writing to memory cannot fail.
        let _ = match (value, self.is_json) {
            (Value::Absent, true) => write!(text, "null"),
            (Value::Absent, false) => write!(text, "-"),
            (Value::Number(number), _) => write!(text, "{number}"),
            (Value::Address(address), true) => write!(text, "\"{address:x}\""),
            (Value::Address(address), false) => write!(text, "{address:16x}"),
            (Value::Time(time), true) => write!(text, "{time}"),
            (Value::Time(time), false) => {
                write!(text, "{}.{:09}", time / 1_000_000_000, time % 1_000_000_000)
            }
            (Value::Text(value), true) => {
                serde_json::to_writer(text, &value.to_string()).map_err(Into::into)
            }
            (Value::List(names), true) => {
                serde_json::to_writer(text, &Vec::from_iter(names.iter().map(|name| &**name)))
                    .map_err(Into::into)
            }
            (Value::List(names), false) => write!(text, "{}", printable(&names.join(" > "))),
            (Value::Text(value), false) => write!(text, "{}", printable(&value.to_string())),
        };
    }
}
