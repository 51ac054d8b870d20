//! Places in a program, as the user names them.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::units::split_names;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Place {
    Function(String),
    Address(u64),
    Line(PathBuf, u64),
    /// `.`: the function that a program calls to ask for a snapshot.
    Marker,
    /// `?`: ask the user.
    Pick,
}

/// `PLACE[@BINARY]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Location {
    pub(super) place: Place,
    pub(super) binary: Option<PathBuf>,
}

impl Location {
    pub fn asks_the_user(&self) -> bool {
        self.place == Place::Pick
    }
}

impl FromStr for Location {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (place, binary) = split_binary(text)?;
        let line = place.rsplit_once(':').filter(|(file, _)| !file.is_empty());
        let line = line.and_then(|(file, line)| Some(Place::Line(file.into(), line.parse().ok()?)));
        let place = match (place, place.strip_prefix("0x")) {
            ("", _) => return Err("name a function, an address or FILE:LINE".to_owned()),
            (".", _) => Place::Marker,
            ("?", _) => Place::Pick,
            (_, Some(digits)) => Place::Address(
                u64::from_str_radix(digits, 16).map_err(|_| "an address is 0x and hex digits")?,
            ),
            (name, None) => line.unwrap_or_else(|| Place::Function(name.to_owned())),
        };
        Ok(Self { place, binary })
    }
}

impl fmt::Display for Place {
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

/// `START,STOP`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Location,
    pub stop: Location,
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let [start, stop] = split_names(text)[..] else {
            return Err("write two places, as in begin,end".to_owned());
        };
        Ok(Self { start: start.parse()?, stop: stop.parse()? })
    }
}

pub(super) fn split_binary(text: &str) -> Result<(&str, Option<PathBuf>), String> {
    match text.split_once('@') {
        None => Ok((text.trim(), None)),
        Some((_, "")) => Err("name a program or a library after the @".to_owned()),
        Some((place, binary)) => Ok((place.trim(), Some(binary.trim().into()))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_told_apart() {
        let place = |text: &str| text.parse::<Location>().map(|location| location.place);
        assert_eq!(place("shop::add"), Ok(Place::Function("shop::add".into())));
        assert_eq!(place("src/a.c:12"), Ok(Place::Line("src/a.c".into(), 12)));
        assert_eq!(place("0x4011a0@./server"), Ok(Place::Address(0x4011a0)));
        assert_eq!((place("."), place("?")), (Ok(Place::Marker), Ok(Place::Pick)));
        for bad in ["", "0xzz", "f@", "@libc.so.6"] {
            assert!(place(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_span_has_exactly_two_ends() {
        let span: Span = "A::operator<<, g@libx".parse().unwrap();
        assert_eq!(
            [span.start.place.to_string(), span.stop.place.to_string()],
            ["A::operator<<", "g"]
        );
        assert!("f(x, y)".parse::<Span>().is_err() && "f,g,h".parse::<Span>().is_err());
    }
}
