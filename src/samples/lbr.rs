//! Extends the calls that the CPU's branch registers hold with older ones from the sample before.

use rustc_hash::FxHashMap;

use crate::recording::{Fields, ThreadId};

/// A call instruction and its target.
type Call = (u64, u64);

/// How many registers a CPU can have.
const RING_SIZES: [usize; 3] = [8, 16, 32];
const MAX_DEPTH: usize = 4096;

#[derive(Default)]
struct Stack {
    /// Outermost first.
    calls: Vec<Call>,
    /// The register that holds the innermost.
    newest: Option<u64>,
}

#[derive(Default)]
pub struct BranchStacks {
    threads: FxHashMap<ThreadId, Stack>,
    /// The most calls that a sample has had.
    longest: usize,
}

impl BranchStacks {
    /// Takes the samples in time order, and gives the call instructions, outermost first.
    pub fn add(&mut self, thread: ThreadId, fields: &Fields) -> Vec<u64> {
        let calls = fields.open_calls().into_iter().rev().collect();
        self.join(thread, Stack { calls, newest: fields.newest_branch })
    }

    fn join(&mut self, thread: ThreadId, new: Stack) -> Vec<u64> {
        if new.calls.is_empty() {
            return Vec::new();
        }
        self.longest = self.longest.max(new.calls.len());
        let stack = self.threads.entry(thread).or_default();
        // Until the ring has been full, it has lost nothing.
        let kept =
            RING_SIZES.contains(&self.longest).then(|| stack.position_of(&new, self.longest));
        stack.calls.truncate(kept.flatten().filter(|&kept| kept < MAX_DEPTH).unwrap_or(0));
        stack.calls.extend(new.calls);
        stack.newest = new.newest;
        stack.calls.iter().map(|&(from, _)| from).collect()
    }
}

impl Stack {
    /// Where the oldest call of `new` is. Recursion repeats calls, so the registers' numbers decide,
    /// and where the CPU gives none, the longest overlap.
    fn position_of(&self, new: &Self, ring_size: usize) -> Option<usize> {
        let overlap = |start: usize| {
            self.calls[start..].iter().zip(&new.calls).take_while(|(old, new)| old == new).count()
        };
        let register =
            |newest: u64, below: usize| newest.wrapping_sub(below as u64) % ring_size as u64;
        let is_same_register = |start: usize| {
            self.newest.zip(new.newest).is_some_and(|(old, now)| {
                register(old, self.calls.len() - 1 - start) == register(now, new.calls.len() - 1)
            })
        };
        let starts = (0..self.calls.len()).filter(|&start| overlap(start) > 0);
        starts.max_by_key(|&start| (is_same_register(start), overlap(start)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a ring of 8 holds of a true stack, whose first call went into register 0.
    fn ring(stack: &[u64]) -> Stack {
        let held = &stack[stack.len().saturating_sub(8)..];
        Stack {
            calls: held.iter().map(|&from| (from, from + 100)).collect(),
            newest: Some((stack.len() as u64 - 1) % 8),
        }
    }

    #[test]
    fn a_stack_that_grows_past_the_ring_keeps_its_outer_calls() {
        let mut stacks = BranchStacks::default();
        for depth in [5, 11, 17, 14] {
            let truth: Vec<u64> = (1..=depth).collect();
            assert_eq!(stacks.join(ThreadId(0), ring(&truth)), truth);
        }
    }

    #[test]
    fn recursion_is_counted_by_the_registers() {
        let mut stacks = BranchStacks::default();
        for depth in [6, 11, 13] {
            let truth: Vec<u64> = [1, 2].into_iter().chain([7; 20]).take(depth).collect();
            assert_eq!(stacks.join(ThreadId(0), ring(&truth)), truth);
        }
    }

    #[test]
    fn an_unrelated_stack_inherits_nothing() {
        let mut stacks = BranchStacks::default();
        stacks.join(ThreadId(0), ring(&[1, 2, 3, 4, 5, 6, 7, 8]));
        assert_eq!(
            stacks.join(ThreadId(0), ring(&Vec::from_iter(21..=30))),
            Vec::from_iter(23..=30)
        );
    }
}
