//! Calls as they leave the stitch: runs of frame events, and the consumers that take them.

mod category;
mod event;
mod name;
mod names;
mod track;

pub use category::Category;
pub use event::FrameEvent;
pub use name::{Label, Name, Subject};
pub use names::{Names, TrackName};
pub use track::Track;
