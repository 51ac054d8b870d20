//! The attr of each kind of event, and opening one with an explanation for failure.

use std::os::fd::RawFd;

use perf_event_open_sys::bindings as abi;

use super::PrivilegeLevels;
use super::machine::{Obstacle, explain_refusal};
use super::sampled_event::{Rate, SampledEvent};
use super::sys::{Event, EventAttr, attr_bytes, new_attr};
use crate::recording::RingParser;
use crate::recording::format::register;
use crate::recording::write::EventDescription;

/// All events share these, so that every record ends the same way.
const SAMPLE_FIELDS: u64 = (abi::PERF_SAMPLE_IDENTIFIER
    | abi::PERF_SAMPLE_IP
    | abi::PERF_SAMPLE_TID
    | abi::PERF_SAMPLE_TIME
    | abi::PERF_SAMPLE_CPU) as u64;
const REGISTERS_SI_AND_DI: u64 = 1 << 4 | 1 << 5;

/// The settings from which any number of like events are opened, on threads and CPUs.
#[derive(Clone, Copy)]
pub(super) struct EventKind {
    /// What the event is for, as in "the kernel refused ...".
    purpose: &'static str,
    pub attr: EventAttr,
    /// The directory of the cgroup that events on whole CPUs are confined to.
    pub cgroup: Option<RawFd>,
}

impl EventKind {
    fn new(purpose: &'static str, pmu_type: u32, config: u64) -> Self {
        let mut attr = new_attr(pmu_type, config);
        attr.sample_period = 1;
        attr.sample_type = SAMPLE_FIELDS;
        attr.set_sample_id_all(1);
        attr.set_exclude_kernel(1);
        attr.set_exclude_hv(1);
        Self { purpose, attr, cgroup: None }
    }

    /// An event that counts nothing, and exists for the records that come with it.
    pub fn dummy() -> Self {
        let dummy = abi::PERF_COUNT_SW_DUMMY.into();
        Self::new("a software event", abi::PERF_TYPE_SOFTWARE, dummy)
    }

    /// Starts disabled, because an event enabled before its AUX ring exists records nothing.
    pub fn intel_pt(pmu_type: u32, config: u64, scope: PrivilegeLevels) -> Self {
        let mut kind = Self::new("the Intel PT event", pmu_type, config);
        kind.attr.set_disabled(1);
        kind.attr.set_exclude_user((scope == PrivilegeLevels::Kernel).into());
        kind.attr.set_exclude_kernel((scope == PrivilegeLevels::User).into());
        kind
    }

    pub fn sampled(event: &SampledEvent, scope: PrivilegeLevels) -> Self {
        let mut kind = Self::new("a sampled event", event.pmu, event.config);
        let (user, kernel) = event
            .modes
            .unwrap_or((scope != PrivilegeLevels::Kernel, scope != PrivilegeLevels::User));
        let (Rate::Period(rate) | Rate::Frequency(rate)) = event.rate;
        kind.attr.sample_period = rate;
        kind.attr.sample_type |= abi::PERF_SAMPLE_PERIOD as u64;
        kind.attr.set_freq(matches!(event.rate, Rate::Frequency(_)).into());
        kind.attr.set_precise_ip(event.precision.into());
        kind.attr.set_disabled(1);
        kind.attr.set_exclude_user((!user).into());
        kind.attr.set_exclude_kernel((!kernel).into());
        if event.tracepoint.is_some() {
            // It fires in the kernel, whoever caused that.
            kind.attr.set_exclude_callchain_kernel((!kernel).into());
            kind.attr.set_exclude_kernel(0);
            kind.attr.set_exclude_user(0);
        }
        kind
    }

    /// Its samples have no period, which tells a reader that the user did not ask for them.
    pub fn scheduler(tracepoint_id: u64) -> Self {
        let mut kind = Self::new("a tracepoint", abi::PERF_TYPE_TRACEPOINT, tracepoint_id);
        kind.attr.sample_type |= abi::PERF_SAMPLE_RAW as u64;
        kind.attr.set_disabled(1);
        kind.attr.set_exclude_kernel(0);
        kind
    }

    pub fn context_switches() -> Self {
        let mut kind = Self::dummy();
        kind.attr.set_context_switch(1);
        kind
    }

    pub fn mappings_and_threads() -> Self {
        let mut kind = Self::dummy();
        kind.attr.set_mmap(1);
        kind.attr.set_mmap2(1);
        kind.attr.set_comm(1);
        kind.attr.set_comm_exec(1);
        kind.attr.set_task(1);
        kind
    }

    pub fn kernel_code_changes() -> Self {
        let mut kind = Self::dummy();
        kind.attr.set_exclude_kernel(0);
        kind.attr.set_ksymbol(1);
        kind.attr.set_text_poke(1);
        kind
    }

    pub fn breakpoint(address: u64) -> Self {
        let mut kind = Self::new("a hardware breakpoint", abi::PERF_TYPE_BREAKPOINT, 0);
        kind.attr.bp_type = abi::HW_BREAKPOINT_X;
        kind.attr.bp_addr = address;
        kind.attr.bp_len = size_of::<u64>() as u64;
        kind.attr.sample_type |= abi::PERF_SAMPLE_REGS_USER as u64;
        kind.attr.sample_regs_user = REGISTERS_SI_AND_DI;
        kind
    }

    /// A breakpoint whose samples also tell one call from another: by the stack pointer, and by the
    /// return address that it points at.
    pub fn breakpoint_with_stack(address: u64) -> Self {
        let mut kind = Self::breakpoint(address);
        kind.attr.sample_regs_user |= 1 << register::SP;
        kind.attr.sample_type |= abi::PERF_SAMPLE_STACK_USER as u64;
        kind.attr.sample_stack_user = size_of::<u64>() as u32;
        kind
    }

    /// Takes bits of [`aux_action`](crate::recording::format::aux_action).
    pub fn with_aux_action(mut self, bits: u32) -> Self {
        self.attr.__bindgen_anon_5.aux_action = bits;
        self
    }

    /// For [`Event::time_running`].
    pub fn timed(mut self) -> Self {
        self.attr.read_format = abi::PERF_FORMAT_TOTAL_TIME_RUNNING.into();
        self
    }

    pub fn inherited(mut self, inherit: bool) -> Self {
        self.attr.set_inherit(inherit.into());
        self
    }

    /// `None` means that the thread has exited.
    pub fn open(&self, tid: Option<u32>, cpu: Option<u32>) -> Result<Option<Event>, Obstacle> {
        self.open_in_group(tid, cpu, None)
    }

    pub fn open_in_group(
        &self,
        tid: Option<u32>,
        cpu: Option<u32>,
        leader: Option<&Event>,
    ) -> Result<Option<Event>, Obstacle> {
        let opened = match self.cgroup.filter(|_| tid.is_none()) {
            Some(cgroup) => Event::open_in_cgroup(&self.attr, cgroup, cpu, leader),
            None => Event::open(&self.attr, tid, cpu, leader),
        };
        match opened {
            Ok(event) => Ok(Some(event)),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            // An event that the CPU lacks is refused in the same words.
            Err(error)
                if error.raw_os_error() == Some(libc::ENOENT)
                    && self.cgroup.is_some_and(|cgroup| !Self::can_watch(cgroup, cpu)) =>
            {
                Err(Obstacle::NoCgroupEvents)
            }
            Err(error) => Err(explain_refusal(error, self.purpose, &self.attr, tid)),
        }
    }

    fn can_watch(cgroup: RawFd, cpu: Option<u32>) -> bool {
        Event::open_in_cgroup(&Self::dummy().attr, cgroup, cpu, None).is_ok()
    }

    /// Opens the event on the calling thread, which cannot have exited.
    pub fn open_on_self(&self, cpu: Option<u32>) -> Result<Event, Obstacle> {
        Event::open(&self.attr, Some(0), cpu, None)
            .map_err(|error| explain_refusal(error, self.purpose, &self.attr, Some(0)))
    }

    /// For a ring that has the samples of this kind, and any other records of any kind.
    pub fn parser(&self) -> RingParser {
        RingParser::new(&attr_bytes(&self.attr))
    }

    pub fn describe(&self, name: &str, ids: Vec<u64>) -> EventDescription {
        let attr = attr_bytes(&self.with_aux_action(0).attr);
        EventDescription { name: name.to_owned(), attr, ids, tracepoint: None }
    }
}

pub(super) fn ids_of<'a>(events: impl IntoIterator<Item = &'a Event>) -> std::io::Result<Vec<u64>> {
    events.into_iter().map(Event::id).collect()
}
