//! Answers from the stitch's marks, with no timeline in between.

pub mod anatomy;
pub mod calls;
mod comparison;
mod fold;
mod forbid;
pub mod formats;
mod histogram;
pub mod parting;
mod profile;
mod stretch;
mod summary;
mod tree;

pub use comparison::{Change, Comparison};
pub use fold::{Folder, Watch};
pub use forbid::Rule;
pub use histogram::Histogram;
pub use profile::{Kind, Profile, ProfileBuilder};
pub use summary::{Grouping, Row, Section, SortKey};
pub use tree::{Cost, Metric, ROOT};
