//! The consumer that counts the edges of each chosen call.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::call::Call;
use super::pieces::{Cutter, Piece};
use super::requests::in_pieces;
use crate::annotate::{Counted, Counter, Tally};
use crate::calls::{Consumer, Needs, Run};
use crate::engine::{Decoder, Halt};
use crate::error::Result;
use crate::flow::Watch;
use crate::requests::Request;

/// Gives a tally for each of `calls`.
pub fn count_calls(
    decoder: &Decoder,
    (calls, requests): (&[Call], &[Request]),
    counter: &Counter,
) -> Result<Vec<Tally>> {
    let (owners, pieces) = in_pieces(calls, requests);
    let consumer = CallCounter { cutter: Cutter::new(&pieces), counter };
    let times = Vec::from_iter(pieces.iter().map(Call::times));
    let consumed = decoder.try_consume(&consumer, true, Some(&times), &mut |_| Ok(()));
    let mut tallies = vec![Tally::default(); calls.len()];
    for (index, counted) in consumed.map_err(Halt::into_error)?.parts.into_values().flatten() {
        tallies[owners[index]] += &counted.tally;
    }
    Ok(tallies)
}

struct CallCounter<'a> {
    cutter: Cutter<'a>,
    counter: &'a Counter<'a>,
}

impl Consumer for CallCounter<'_> {
    /// By the index of the call.
    type Part = BTreeMap<usize, Counted>;

    fn needs(&self) -> Needs {
        Needs { callers: true, work: false }
    }

    fn watch(&self) -> Option<&Arc<Watch>> {
        self.counter.watch()
    }

    fn map(&self, run: &Run) -> Self::Part {
        let pieces = self.cutter.pieces(run);
        let steps = if pieces.is_empty() { Vec::new() } else { run.step_groups().collect() };
        let count = |Piece { index, from, to, began_earlier, .. }| {
            // The steps just before a call's first event are its caller's.
            let places = from + usize::from(!began_earlier)..to + 1;
            (index, self.counter.count_part(run, &steps, from..to, places))
        };
        pieces.into_iter().map(count).collect()
    }

    fn join(&self, earlier: &mut Self::Part, later: Self::Part) {
        for (index, counted) in later {
            earlier.entry(index).and_modify(|so_far| so_far.append(&counted)).or_insert(counted);
        }
    }
}
