//! Hands timelines to Perfetto in the browser, from a server that only this machine can reach.
//!
//! ```text
//! server ─▶ http ─▶ site ─┬─▶ page, ui, a timeline's file
//!                         └─▶ explorer ─▶ lane ─▶ overview | windows | studies
//! ```

mod address;
mod explorer;
mod http;
mod lane;
mod overview;
mod query;
mod server;
mod site;
mod strip;
mod studies;
mod survey;
mod ui;

pub use address::Address;
pub use explorer::{Explorer, Exploring};
pub use server::Server;
pub use site::Content;
pub use ui::Ui;
