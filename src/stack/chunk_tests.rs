//! Holds the fast loop equal to the general walk, whatever the graph has seen before.

use super::chunk::{ChunkStacks, SettledChunk};
use crate::flow::{BlockCache, Detail, Event, FlowSink, Graph, Selected, Tally, Trail, walk};
use crate::image::ScopeId;
use crate::pt::Segments;
use crate::test_samples::open_sample;

/// Passes everything on, but has no fast sink.
struct GeneralOnly<S>(S);

impl<'code, S: FlowSink<'code>> FlowSink<'code> for GeneralOnly<S> {
    const COUNTS: bool = S::COUNTS;
    const SCOPES: bool = S::SCOPES;

    fn event(&mut self, time: u64, event: Event) {
        self.0.event(time, event);
    }

    fn count(&mut self, instructions: u64) {
        self.0.count(instructions);
    }

    fn is_in_scope(&self, scope: ScopeId) -> bool {
        self.0.is_in_scope(scope)
    }

    fn enter_scope(&mut self, time: u64, scope: ScopeId) {
        self.0.enter_scope(time, scope);
    }
}

/// Gives the instructions, calls and returns that were counted.
fn walk_start<'code>(
    trail: &Trail,
    graph: &mut Graph<'code>,
    sink: &mut impl FlowSink<'code>,
) -> [u64; 3] {
    let mut tally = Tally::default();
    for segment in trail.segments.within(0..256 << 10) {
        walk(trail, &segment, graph, sink, &mut tally);
    }
    [tally.executed.instructions, tally.executed.calls, tally.executed.returns]
}

fn assert_same(name: &str, fast: &SettledChunk, general: &SettledChunk) {
    let residue = |chunk: &SettledChunk| {
        let residue = chunk.residue.iter();
        Vec::from_iter(
            residue.map(|r| format!("{:?}", (&r.events, &r.open, r.work, r.time, r.event))),
        )
    };
    // Not `assert_eq`, which would print megabytes.
    assert!(fast.settled.events == general.settled.events, "{name}: events");
    assert!(fast.settled.work == general.settled.work, "{name}: instruction counts");
    assert!(fast.open == general.open, "{name}: open frames");
    assert!(residue(fast) == residue(general), "{name}: residue");
}

fn compare<const COUNTS: bool, const SCOPES: bool>(name: &str, plumbing: bool) {
    let (recording, _folder) = open_sample(name);
    let capture = &recording.capture;
    let threads = vec![true; capture.history.tasks.ids().len()];
    let selected = &Selected { times: 0..=u64::MAX, threads };
    let blocks =
        BlockCache::new(capture, &recording.images, Detail { plumbing, inlines: SCOPES }, 2);
    let (mut graph, mut calls) = (Graph::new(&blocks), 0);
    for stream in &capture.streams {
        for span in &stream.spans {
            let segments = Segments::new(capture, span);
            let trail = Trail { capture, segments, source: stream.source, selected };
            let mut general = GeneralOnly(ChunkStacks::<COUNTS, SCOPES>::new(0));
            let counts = walk_start(&trail, &mut Graph::new(&blocks), &mut general);
            let general = general.0.finish();
            calls += counts[1];
            // The second walk finds its shortcuts planned.
            for _ in 0..2 {
                let mut fast = ChunkStacks::<COUNTS, SCOPES>::new(0);
                assert_eq!(walk_start(&trail, &mut graph, &mut fast), counts, "{name}");
                assert_same(name, &fast.finish(), &general);
            }
        }
    }
    assert!(calls > 100, "{name}");
}

#[test]
fn the_fast_loop_settles_what_the_general_walk_does() {
    for name in ["demo", "exceptions", "fibers", "ocaml", "processes", "retpoline", "signals"] {
        compare::<false, false>(name, false);
        compare::<true, false>(name, true);
        compare::<true, true>(name, false);
    }
}
