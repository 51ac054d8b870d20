//! Triggers: hardware breakpoints, which patch no code and cost nothing until they are hit.
//!
//! `plan` chooses the instructions, and `breakpoints` keeps them armed. Their samples go from `inbox`
//! to `judge`, and what fires becomes a [`Hit`].

mod breakpoints;
mod call_ends;
mod cost;
mod hit;
mod inbox;
mod judge;
mod opening;
mod plan;
mod poll_log;
mod probes;
mod thaw;
mod triggers;
mod upgrades;

pub(super) use hit::Hit;
pub(super) use opening::Reach;
pub(super) use plan::{TriggerPlan, TriggerQueries, can_pause_trace};
pub(super) use poll_log::PollLog;
pub(super) use triggers::Triggers;
