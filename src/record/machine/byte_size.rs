//! A number of bytes, as it is typed and shown.

use std::fmt;
use std::str::FromStr;

pub(super) const KIB: u64 = 1 << 10;
pub(super) const MIB: u64 = 1 << 20;
pub(super) const GIB: u64 = 1 << 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ByteSize(pub u64);

impl FromStr for ByteSize {
    type Err = String;

    /// Every unit is a power of 1024, however it is spelled.
    fn from_str(text: &str) -> Result<Self, String> {
        crate::units::parse_size(text).map(Self)
    }
}

impl fmt::Display for ByteSize {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(GIB, "GiB"), (MIB, "MiB"), (KIB, "KiB")];
        match units.into_iter().find(|&(unit, _)| self.0 >= unit) {
            Some((unit, name)) if self.0.is_multiple_of(unit) => {
                write!(formatter, "{} {name}", self.0 / unit)
            }
            Some((unit, name)) => write!(formatter, "{:.1} {name}", self.0 as f64 / unit as f64),
            None => write!(formatter, "{} bytes", self.0),
        }
    }
}
