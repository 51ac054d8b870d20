//! The code at an address, at one time.

use super::location::Location;

#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub location: Location,
    /// Empty if they are missing.
    pub bytes: &'a [u8],
    /// Instructions that start this many bytes on, or further, must be looked up afresh.
    pub limit: u64,
    /// For code that can change: the start of the changing bytes, and their version.
    pub patched: Option<(u64, usize)>,
}
