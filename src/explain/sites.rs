//! The places in the code that an explanation points at.

use std::fmt;

use crate::image::SourceLine;

/// An instruction, with its line if there is debug information.
pub struct Site {
    pub function: String,
    /// From the function's start. A fragment may lie before that.
    pub offset: i64,
    pub source: Option<SourceLine>,
}

impl fmt::Display for Site {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let (Self { function, offset, source }, sign) =
            (self, if self.offset < 0 { '-' } else { '+' });
        match source {
            Some(source) => write!(formatter, "{source} in {function}"),
            None => write!(formatter, "{function}{sign}{:#x}", offset.unsigned_abs()),
        }
    }
}

#[derive(Clone, Copy)]
pub struct LineCost {
    /// With its callees and its waits.
    pub time: u64,
    pub count: u64,
    /// Of the loop on it whose rounds grew most.
    pub rounds: Option<u64>,
}

pub struct SlowLine {
    pub site: Site,
    pub here: LineCost,
    pub typical: Option<LineCost>,
}

/// A way that a slow call went, where most usual calls that got there went another.
pub struct SeparatingBranch {
    pub site: Site,
    pub is_taken: bool,
    /// How many usual calls were looked at, and how many of them ever went this way.
    pub others: u64,
    pub others_alike: u64,
}
