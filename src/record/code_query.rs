//! Code in a program, as the user names it for a trigger.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::units::split_names;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum CodeName {
    Function(String),
    Address(u64),
    Line(PathBuf, u64),
    /// `.`: the function that a program calls to ask for a snapshot.
    Marker,
    /// `?`: ask the user.
    Pick,
}

/// `NAME[@BINARY]`: some code, and perhaps the file to find it in.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CodeQuery {
    pub(super) name: CodeName,
    pub(super) binary: Option<PathBuf>,
}

impl CodeQuery {
    pub fn asks_the_user(&self) -> bool {
        self.name == CodeName::Pick
    }
}

impl FromStr for CodeQuery {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, binary) = split_binary(text)?;
        let line = name.rsplit_once(':').filter(|(file, _)| !file.is_empty());
        let line =
            line.and_then(|(file, line)| Some(CodeName::Line(file.into(), line.parse().ok()?)));
        let name = match (name, name.strip_prefix("0x")) {
            ("", _) => return Err("name a function, an address or FILE:LINE".to_owned()),
            (".", _) => CodeName::Marker,
            ("?", _) => CodeName::Pick,
            (_, Some(digits)) => CodeName::Address(
                u64::from_str_radix(digits, 16).map_err(|_| "an address is 0x and hex digits")?,
            ),
            (name, None) => line.unwrap_or_else(|| CodeName::Function(name.to_owned())),
        };
        Ok(Self { name, binary })
    }
}

impl fmt::Display for CodeName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function(name) => formatter.write_str(name),
            Self::Address(address) => write!(formatter, "{address:#x}"),
            Self::Line(file, line) => write!(formatter, "{}:{line}", file.display()),
            Self::Marker => formatter.write_str("."),
            Self::Pick => formatter.write_str("?"),
        }
    }
}

/// `START,STOP`: the two ends of `--trigger-span`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TriggerSpan {
    pub start: CodeQuery,
    pub stop: CodeQuery,
}

impl FromStr for TriggerSpan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [start, stop] = split_names(text)[..] else {
            return Err("write two places, as in begin,end".to_owned());
        };
        Ok(Self { start: start.parse()?, stop: stop.parse()? })
    }
}

/// Parts `NAME@BINARY`.
pub(super) fn split_binary(text: &str) -> Result<(&str, Option<PathBuf>), String> {
    match text.split_once('@') {
        None => Ok((text.trim(), None)),
        Some((_, "")) => Err("name a program or a library after the @".to_owned()),
        Some((name, binary)) => Ok((name.trim(), Some(binary.trim().into()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_apart() {
        let name = |text: &str| text.parse::<CodeQuery>().map(|query| query.name);
        assert_eq!(name("shop::add"), Ok(CodeName::Function("shop::add".into())));
        assert_eq!(name("src/a.c:12"), Ok(CodeName::Line("src/a.c".into(), 12)));
        assert_eq!(name("0x4011a0@./server"), Ok(CodeName::Address(0x4011a0)));
        assert_eq!((name("."), name("?")), (Ok(CodeName::Marker), Ok(CodeName::Pick)));
        for bad in ["", "0xzz", "f@", "@libc.so.6"] {
            assert!(name(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_span_has_exactly_two_ends() {
        let span: TriggerSpan = "A::operator<<, g@libx".parse().unwrap();
        assert_eq!(
            [span.start.name.to_string(), span.stop.name.to_string()],
            ["A::operator<<", "g"]
        );
        assert!(
            "f(x, y)".parse::<TriggerSpan>().is_err() && "f,g,h".parse::<TriggerSpan>().is_err()
        );
    }
}
