//! What a timeline leaves out, and what it adds to each slice.

use crate::calls::Subjects;
use crate::requests::AllRequests;

#[derive(Clone, Default)]
pub struct Shape {
    pub min_duration: u64,
    pub max_depth: Option<usize>,
    pub subjects: Option<Subjects>,
    pub max_slices: Option<u64>,
    /// Instructions and cycles.
    pub counts: bool,
    /// The file and line.
    pub source: bool,
    /// Whether calls that share a timestamp are drawn with a length.
    pub spreads: bool,
    /// Shared by its copies, which must be for one recording.
    pub requests: AllRequests,
}
