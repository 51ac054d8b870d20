//! How much of a stack a sample has room for.

use crate::recording::{Capture, Sample};

/// The default of `kernel.perf_event_max_stack`.
const USUAL_MAX_STACK: usize = 127;
/// A record holds less than 64 KiB, and the kernel shortens the copy of the stack to fit.
const FULL_RECORD: usize = (64 << 10) - 32;

pub struct StackLimits<'a> {
    capture: &'a Capture,
    /// By event, how many frames the kernel walks, if that is known.
    max_stack: Vec<Option<usize>>,
}

impl<'a> StackLimits<'a> {
    pub fn new(capture: &'a Capture) -> Self {
        // perf does not write the sysctl down, but a longer chain shows that it was raised.
        let is_longer = |sample| capture.fields(sample).call_chain().nth(USUAL_MAX_STACK).is_some();
        let unstated = (!capture.history.samples.iter().any(is_longer)).then_some(USUAL_MAX_STACK);
        let stated = capture.events.iter().map(|event| usize::from(event.max_stack));
        let max_stack =
            stated.map(|limit| if limit > 0 { Some(limit) } else { unstated }).collect();
        Self { capture, max_stack }
    }

    pub fn is_chain_full(&self, sample: &Sample, frames: usize) -> bool {
        self.max_stack[sample.event] == Some(frames)
    }

    /// A copy that is not full ends where the stack does.
    pub fn is_copy_full(&self, sample: &Sample, copy: &[u8]) -> bool {
        let room = self.capture.events[sample.event].stack_copy_size as usize;
        copy.len() >= room || sample.body.len() >= FULL_RECORD
    }
}
