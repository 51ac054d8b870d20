//! Async tasks and marked requests: calls that run in pieces, on any threads.
//!
//! ```text
//!            ┌─ written values ─▶ marker_words ─▶ marked ─┐
//! observer ──┤                                            ├─▶ finder ─▶ model
//!            └─ steps ─▶ polls ─▶ awaits ─────────▶ tasks ─┘
//! ```

mod awaits;
mod blocks;
mod emulator;
mod finder;
mod json;
mod marked;
mod marker_words;
mod model;
mod observer;
mod polls;
mod state_machine;
mod summary;
mod tasks;
mod window;

pub use finder::{find_requests, requests_if_any};
pub use model::{Await, Piece, Request, Requests};
pub use state_machine::StateMachine;
pub use summary::{Summary, summarise};
pub use window::AllRequests;
