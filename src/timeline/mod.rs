//! Timelines: the slices as a Fuchsia trace or as values, whole or thinned to a budget.

mod annotations;
mod collector;
mod counts;
mod drawing;
mod driver;
mod duration_filter;
mod edges;
mod extra;
mod fxt;
mod loops;
mod piece;
mod rank;
mod ranking;
mod request_tracks;
mod scheduling;
mod seams;
mod shape;
mod sieve;
mod slices;
mod spans;
mod spreading;
mod thinning;
mod writer;

pub use driver::write_timeline;
pub use shape::Shape;
pub use slices::Slice;
