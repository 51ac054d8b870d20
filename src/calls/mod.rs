//! Calls as they leave the stitch: runs of frame events, and what consumers of them share.

mod call_filter;
mod category;
mod consumer;
mod event;
mod histogram;
mod inlines;
mod key_cache;
mod managed;
mod matcher;
mod name;
mod names;
mod packed;
mod run;
mod steps;
mod stint;
mod track;

pub use call_filter::{CallFilter, Span, Subjects};
pub use category::Category;
pub use consumer::{Consumer, Needs};
pub use event::FrameEvent;
pub use histogram::{Histogram, bucket_of, shortest_in};
pub use inlines::InlineExpander;
pub use key_cache::KeyCache;
pub use managed::{ManagedFilter, is_managed};
pub use matcher::Matcher;
pub use name::{Label, Name, Subject};
pub use names::Names;
pub use packed::PackedEvents;
pub use run::{Item, Position, Remark, Run, RunId};
pub use steps::{ChunkSteps, StepGroup, Steps};
pub use stint::{FiberId, ParkedCall, Stint};
pub use track::Track;
