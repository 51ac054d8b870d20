//! Samples of the tracepoints that say who woke a thread, and who had its CPU.
//!
//! Their thread ids are the kernel's own. In a pid namespace those differ from the ids in all
//! other records, a sample's stamp included.

use super::tracing_data::{Field, Format};

/// What the kernel was doing on behalf of whom.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Context {
    Thread,
    SoftInterrupt,
    Interrupt,
}

#[derive(Clone, Copy)]
pub struct NamedThread<'a> {
    pub tid: u32,
    pub name: &'a [u8],
}

#[derive(Clone, Copy)]
pub enum SchedulerEvent<'a> {
    /// `sched_waking`, which always runs in the waker.
    Waking(NamedThread<'a>),
    /// `sched_wakeup`, which the waker may have left to the woken thread's CPU.
    Woken(NamedThread<'a>),
    Switch {
        previous: NamedThread<'a>,
        next: NamedThread<'a>,
        preempted: bool,
    },
    TimerBegins,
    TimerEnds,
}

#[derive(Clone, Copy)]
pub struct Scheduling<'a> {
    pub event: SchedulerEvent<'a>,
    /// The thread that was on the CPU, or 0 if it was idle.
    pub running: u32,
    pub context: Context,
    /// The user asked for samples of this event, and `record` did not take it by itself.
    pub is_sample: bool,
}

/// A thread's id and its name.
#[derive(Clone, Copy)]
struct ThreadFields(Field, Field);

#[derive(Clone, Copy)]
enum EventFields {
    Waking(ThreadFields),
    Woken(ThreadFields),
    Switch { previous: ThreadFields, next: ThreadFields, state: Field },
    TimerBegins,
    TimerEnds,
}

/// Where one kernel puts the fields of one of these tracepoints.
#[derive(Clone, Copy)]
pub(super) struct SchedulingLayout {
    flags: Field,
    running: Field,
    event: EventFields,
}

pub const WAKING: &str = "sched:sched_waking";
pub const SWITCH: &str = "sched:sched_switch";
pub const TIMER_BEGINS: &str = "timer:hrtimer_expire_entry";
pub const TIMER_ENDS: &str = "timer:hrtimer_expire_exit";

impl SchedulingLayout {
    /// `None` for any other tracepoint.
    pub fn of(format: &Format) -> Option<Self> {
        let thread = |tid, name| Some(ThreadFields(format.field(tid)?, format.field(name)?));
        let event = match format.name()?.as_str() {
            WAKING => EventFields::Waking(thread("pid", "comm")?),
            "sched:sched_wakeup" => EventFields::Woken(thread("pid", "comm")?),
            SWITCH => EventFields::Switch {
                previous: thread("prev_pid", "prev_comm")?,
                next: thread("next_pid", "next_comm")?,
                state: format.field("prev_state")?,
            },
            TIMER_BEGINS => EventFields::TimerBegins,
            TIMER_ENDS => EventFields::TimerEnds,
            _ => return None,
        };
        let (flags, running) = (format.field("common_flags")?, format.field("common_pid")?);
        Some(Self { flags, running, event })
    }

    pub fn read<'a>(&self, raw: &'a [u8], is_sample: bool) -> Option<Scheduling<'a>> {
        const HARDIRQ_OR_NMI: u64 = 0x08 | 0x40;
        const SOFTIRQ: u64 = 0x10;
        /// Each of these bits is one way to sleep. A higher one marks a preemption.
        const SLEEPING: u64 = 0xff;
        let thread = |ThreadFields(tid, name)| {
            Some(NamedThread { tid: tid.number(raw)? as u32, name: name.text(raw)? })
        };
        let event = match self.event {
            EventFields::Waking(woken) => SchedulerEvent::Waking(thread(woken)?),
            EventFields::Woken(woken) => SchedulerEvent::Woken(thread(woken)?),
            EventFields::Switch { previous, next, state } => SchedulerEvent::Switch {
                previous: thread(previous)?,
                next: thread(next)?,
                preempted: state.number(raw)? & SLEEPING == 0,
            },
            EventFields::TimerBegins => SchedulerEvent::TimerBegins,
            EventFields::TimerEnds => SchedulerEvent::TimerEnds,
        };
        let context = match self.flags.number(raw)? {
            flags if flags & HARDIRQ_OR_NMI != 0 => Context::Interrupt,
            flags if flags & SOFTIRQ != 0 => Context::SoftInterrupt,
            _ => Context::Thread,
        };
        Some(Scheduling { event, running: self.running.number(raw)? as u32, context, is_sample })
    }
}
