//! The consumer that adds up the count and the times of every watched edge.

use std::ops::Range;
use std::sync::Arc;

use super::frames::{Charges, Frames};
use super::tally::{EdgeCost, Elsewhere, Tally};
use crate::calls::{Category, Consumer, FrameEvent, KeyCache, Label, Needs, Run, Subject};
use crate::flow::{EdgeId, Step, Watch, Watched};
use crate::image::{Images, Location};
use crate::parallel::Spares;

/// Steps, after the number of their run's events that come before them.
pub type PlacedSteps<'a> = (usize, &'a [Step]);

/// The counts for some consecutive events of one track.
#[derive(Clone, Default)]
pub struct Counted {
    pub tally: Tally,
    frames: Frames,
}

impl Counted {
    pub fn append(&mut self, later: &Self) {
        self.tally += &later.tally;
        self.frames.append(&later.frames, &mut self.tally);
    }
}

/// The vectors are indexed by edge.
#[derive(Default)]
struct Workspace {
    costs: Vec<EdgeCost>,
    /// `None` for a stub, which runs in another function's frame.
    functions: Vec<Option<Location>>,
    /// The edges whose costs are not zero.
    used: Vec<EdgeId>,
    places: KeyCache<Elsewhere>,
}

impl Charges for Vec<EdgeCost> {
    #[inline(always)]
    fn cost(&mut self, edge: EdgeId) -> &mut EdgeCost {
        &mut self[edge as usize]
    }
}

pub struct Counter<'a> {
    pub watch: Arc<Watch>,
    images: &'a Images,
    workspaces: Spares<Workspace>,
}

impl<'a> Counter<'a> {
    pub fn new(watched: Watched, images: &'a Images) -> Self {
        Self { watch: Arc::new(Watch::new(watched)), images, workspaces: Spares::default() }
    }

    /// Counts some of a run's events, and those of its `steps` that are at these places.
    pub fn count_part(
        &self,
        run: &Run,
        steps: &[PlacedSteps],
        events: Range<usize>,
        places: Range<usize>,
    ) -> Counted {
        let before = |place| steps.partition_point(|&(other, _)| other < place);
        self.count(run, events, steps[before(places.start)..before(places.end)].iter().copied())
    }

    fn count<'s>(
        &self,
        run: &Run,
        events: Range<usize>,
        steps: impl Iterator<Item = PlacedSteps<'s>>,
    ) -> Counted {
        self.workspaces.lend(|workspace| {
            let (mut frames, mut next) = (Frames::default(), events.start);
            for (place, steps) in steps {
                self.follow(&run.events[next..place], &mut frames, workspace);
                self.add(steps, &mut frames, workspace);
                next = place;
            }
            self.follow(&run.events[next..events.end], &mut frames, workspace);
            let Workspace { costs, used, .. } = workspace;
            let take = |edge: EdgeId| (edge, std::mem::take(&mut costs[edge as usize]));
            Counted { tally: Tally(used.drain(..).map(take).collect()), frames }
        })
    }

    #[inline(always)]
    fn follow(&self, events: &[FrameEvent], frames: &mut Frames, workspace: &mut Workspace) {
        for &event in events {
            if event.is_begin() {
                frames.begin(event.time, workspace.places.get_or(event.key, || self.place(event)));
                if event.is_begin_of(Category::Inferred)
                    && let Some(Subject::Function(function)) =
                        event.begins().map(|it| it.0.subject())
                {
                    frames.step(None, function);
                }
            } else {
                frames.end(event.time, &mut workspace.costs);
            }
        }
    }

    #[inline(always)]
    fn add(&self, steps: &[Step], frames: &mut Frames, workspace: &mut Workspace) {
        for step in steps {
            if step.edge as usize >= workspace.costs.len() {
                self.learn_edges(workspace);
            }
            let cost = &mut workspace.costs[step.edge as usize];
            if cost.count == 0 {
                workspace.used.push(step.edge);
            }
            cost.count += 1;
            cost.ticks = cost.ticks.saturating_add(step.ticks());
            cost.timestamps += u64::from(step.precedes_timestamp());
        }
        let in_frame = |step: &Step| Some((step.edge, workspace.functions[step.edge as usize]?));
        if let Some((last, function)) = steps.iter().rev().find_map(in_frame) {
            let first = steps.iter().find_map(in_frame).map_or(last, |(first, _)| first);
            frames.step(Some([first, last]), function);
        }
    }

    #[cold]
    fn learn_edges(&self, Workspace { costs, functions, .. }: &mut Workspace) {
        self.watch.with_edges(|edges| {
            let new = edges[functions.len()..].iter();
            functions.extend(new.map(|edge| (!edge.is_stub).then_some(edge.function)));
        });
        costs.resize(functions.len(), EdgeCost::default());
    }

    fn place(&self, beginning: FrameEvent) -> Elsewhere {
        let Some((name, _)) = beginning.begins() else { return Elsewhere::Callee };
        match name.subject() {
            Subject::Function(start) if self.images.is_kernel(start.image()) => Elsewhere::Kernel,
            Subject::Function(_) | Subject::Label(Label::Inlined(_) | Label::Signal) => {
                Elsewhere::Callee
            }
            Subject::Label(Label::Preempted | Label::Blocked) => Elsewhere::OffCpu,
            Subject::Label(Label::Gap(_) | Label::Untraced | Label::Filtered | Label::Guest) => {
                Elsewhere::Untraced
            }
            Subject::Label(_) => Elsewhere::Kernel,
        }
    }
}

impl Consumer for Counter<'_> {
    type Part = Counted;

    fn needs(&self) -> Needs {
        Needs::default()
    }

    fn watch(&self) -> Option<&Arc<Watch>> {
        Some(&self.watch)
    }

    fn map(&self, run: &Run) -> Counted {
        self.count(run, 0..run.events.len(), run.step_groups())
    }

    fn join(&self, earlier: &mut Counted, later: Counted) {
        earlier.append(&later);
    }
}
