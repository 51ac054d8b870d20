//! What this machine and this user can record, and the remedy for what they cannot.

mod byte_size;
mod checkup;
mod core_kinds;
mod cpu;
mod memory;
mod obstacle;
mod pmu;
mod privileges;

pub(crate) use byte_size::ByteSize;
pub(crate) use checkup::{Abilities, checkup, describe_machine};
pub(super) use core_kinds::CoreKinds;
pub(crate) use cpu::parse_cpu_list;
pub(super) use cpu::{describe_host, online_cpus};
pub(crate) use memory::MAX_TRACE_RING;
pub(super) use memory::{RingCounts, RingSizes, locked_memory_allowance};
pub(crate) use obstacle::Obstacle;
pub(super) use obstacle::explain_refusal;
pub(crate) use pmu::Pmu;
