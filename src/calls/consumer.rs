//! The one way in which calls reach a timeline, a report or any other answer.

use std::sync::Arc;

use super::run::Run;
use crate::flow::Watch;

/// Turns runs into partial results on the workers, and joins each track's in their true order.
pub trait Consumer: Sync {
    /// The result for some consecutive runs of one track. The default is that of none.
    type Part: Default + Send;

    fn needs(&self) -> Needs;

    /// In a sampled recording: whether calls go on through waits, and other time without samples.
    fn wants_time_between_samples(&self) -> bool {
        false
    }

    /// Whether it reads [`Run::stints`], which slow the stitch down where there are fibers.
    fn wants_stints(&self) -> bool {
        false
    }

    /// The functions for which it wants [`Run::steps`]. A pass with steps counts no [`Needs::work`].
    fn watch(&self) -> Option<&Arc<Watch>> {
        None
    }

    /// Called on any worker, in any order.
    fn map(&self, run: &Run) -> Self::Part;

    /// Appends `later`, which follows `earlier` directly. It is serial, so it should be cheap.
    ///
    /// With [`Needs::callers`], `earlier` covers the track from its start and `later` is one run.
    /// Without, either may cover any number of runs, so joining must be associative.
    fn join(&self, earlier: &mut Self::Part, later: Self::Part);
}

/// What a consumer asks of its runs, beyond their events.
#[derive(Clone, Copy, Default)]
pub struct Needs {
    /// Whole stacks, and turns. A trace shows some callers only when they are returned to, so this
    /// takes the index, which costs a pass unless it is cached.
    pub callers: bool,
    /// The instructions between events.
    pub work: bool,
}
