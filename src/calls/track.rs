//! The rows of a timeline.

use serde::{Deserialize, Serialize};

use crate::recording::ThreadId;

/// A row of slices that nest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Track {
    Thread(ThreadId),
    /// Shows which thread ran, and what the trace says about the core.
    Cpu(u32),
}
