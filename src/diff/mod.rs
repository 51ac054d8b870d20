//! What changed between two runs, in terms of the user's own code.

mod call_sites;
mod findings;
mod suspects;
mod text;

pub use call_sites::CallSites;
pub use findings::{Finding, findings};
pub use suspects::Suspects;
pub use text::{Summary, percent};
