//! What a language's runtime does to a stack, beyond calls, returns and fibers.
//!
//! `image/runtimes.rs` names the functions that these rules apply to.

mod go;
mod v8;
