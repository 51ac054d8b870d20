//! Answers from the stitch's marks, with no timeline in between.

mod fold;
mod histogram;
mod profile;
mod stretch;
mod summary;
mod tree;

pub use fold::{Folder, Watch};
pub use profile::{Kind, Profile, ProfileBuilder};
pub use summary::{Grouping, Row, Section, SortKey};
pub use tree::{Cost, Metric};
