//! perf's emulation of PTWRITE, which sends a value as 64 branches. A thread can be preempted or
//! moved between any two of them, or run a signal handler that sends values of its own.

use super::Thread;
use crate::flow::Note;

/// Beyond this many, the oldest unfinished value was left by a `longjmp`.
const MAX_NESTED: usize = 8;

impl Thread<'_, '_> {
    pub fn begin_write(&mut self) {
        let writing = &mut self.stack.writing;
        writing.drain(..writing.len().saturating_sub(MAX_NESTED));
        writing.push((0, 0));
    }

    pub fn write_bit(&mut self, time: u64, bit: bool) {
        let Some((value, bits)) = self.stack.writing.last_mut() else { return };
        (*value, *bits) = (*value << 1 | u64::from(bit), *bits + 1);
        if let Some((value, _)) = self.stack.writing.pop_if(|(_, bits)| *bits == u64::BITS) {
            self.advance(time);
            self.note(Note::Written(value));
        }
    }
}
