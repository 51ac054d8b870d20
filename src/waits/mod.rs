//! Every time that a thread was off its CPU: where it waited, for what, and who ended the wait.
//!
//! ```text
//! runs ─▶ sketch ─▶ replay ─▶ waits ◀─ the scheduler's wakeups, or else deduction
//! ```

mod cpu_users;
mod deduction;
mod finder;
mod purpose;
mod replay;
mod sketch;
mod stacks;
mod table;
mod wait;
mod wakers;

pub use purpose::WaitKind;
pub use sketch::{Extent, Sketch};
pub use stacks::{StackId, is_own_frame, is_own_function};
pub use table::Waits;
pub use wait::{Evidence, Party, Wait, Wakeup};
