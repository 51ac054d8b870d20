//! Decides which of one CPU's scheduler samples concern the traced threads.

use std::collections::VecDeque;

use super::backlog::{Backlog, Role};
use crate::record::batch::Sighting;
use crate::recording::scheduling::{Context, SchedulerEvent};
use crate::recording::{RingRecord, Sideband};

/// A preempted thread may go on elsewhere, so its CPU's other users are followed only so far.
const SWITCHES_AFTER_PREEMPTION: u32 = 32;
/// When a traced thread gets the CPU, it may have waited through so many switches of others.
const SWITCHES_BEFORE_ARRIVAL: usize = 32;

#[derive(Default)]
pub(super) struct Sieve {
    /// The beginning of a timer that has woken no traced thread yet.
    timer_time: u64,
    timer_record: Vec<u8>,
    has_kept_timer: bool,
    /// How many more switches are kept, whomever they concern.
    switches_wanted: u32,
    /// The latest that were not kept, since the CPU was idle or ran a traced thread.
    recent: VecDeque<(u64, Vec<u8>)>,
}

impl Sieve {
    /// In a pid namespace, a traced thread's own switch tells a reader its other id.
    pub fn sift(
        &mut self,
        record: &RingRecord,
        is_traced: impl Fn(u32) -> bool,
        is_in_namespace: bool,
        kept: &mut Backlog,
    ) {
        let Some(Sideband::Sample { scheduling: Some(sample), .. }) = record.content else {
            // After a loss, the timer may have ended unseen.
            return self.timer_record.clear();
        };
        let mut keep = |time, bytes: &[u8]| {
            kept.push(Sighting { tid: record.id.tid, time }, Role::Other, bytes)
        };
        let is_kept = match sample.event {
            SchedulerEvent::TimerBegins => {
                self.timer_time = record.id.time;
                record.bytes.clone_into(&mut self.timer_record);
                false
            }
            SchedulerEvent::TimerEnds => {
                self.timer_record.clear();
                std::mem::take(&mut self.has_kept_timer)
            }
            SchedulerEvent::Waking(woken) | SchedulerEvent::Woken(woken) => {
                let is_ours = is_traced(woken.tid);
                if is_ours && !self.timer_record.is_empty() {
                    keep(self.timer_time, &self.timer_record);
                    self.has_kept_timer = true;
                    keep(record.id.time, record.bytes);
                    return self.timer_record.clear();
                }
                if is_ours && sample.context == Context::Thread && !is_traced(sample.running) {
                    // Only the switch away from the waker has its name.
                    self.switches_wanted = self.switches_wanted.max(1);
                }
                is_ours
            }
            SchedulerEvent::Switch { previous, next, preempted } => {
                let is_wanted = self.switches_wanted > 0;
                let (ours_leaves, ours_arrives) = (is_traced(previous.tid), is_traced(next.tid));
                self.switches_wanted = match () {
                    () if ours_arrives || next.tid == 0 => 0,
                    () if ours_leaves && preempted => SWITCHES_AFTER_PREEMPTION,
                    () => self.switches_wanted.saturating_sub(1),
                };
                if ours_arrives {
                    self.recent.drain(..).for_each(|(time, bytes)| keep(time, &bytes));
                } else if next.tid == 0 {
                    self.recent.clear();
                } else if !ours_leaves && !is_wanted {
                    let is_full = self.recent.len() == SWITCHES_BEFORE_ARRIVAL;
                    self.recent.pop_front_if(|_| is_full);
                    self.recent.push_back((record.id.time, record.bytes.to_vec()));
                }
                if ours_leaves { is_in_namespace } else { is_wanted || ours_arrives }
            }
        };
        if is_kept {
            keep(record.id.time, record.bytes);
        }
    }
}
