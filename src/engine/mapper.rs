//! Has the workers map runs, and joins their results in order.

use rayon::ScopeFifo;

use super::decoder::Decoder;
use super::time_account::TimeAccount;
use crate::calls::{Consumer, InlineExpander, ManagedFilter, Run};
use crate::error::Error;
use crate::parallel::{Queue, Spares};
use crate::stack::{Joiner, PendingRun, Slot};

/// Smaller runs share a task.
const EVENTS_PER_TASK: usize = 1 << 15;

/// Why a pass ends early.
pub enum Halt {
    Failed(Error),
    /// Callers that the pass did not know in time have turned out to matter.
    NeedsCallers,
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

/// Called on the leading thread after each join, to write or thin what has built up.
pub type AfterJoin<'a, P> = &'a mut dyn FnMut(&mut Joiner<P>) -> Result<(), Halt>;

/// What a worker keeps from one run to the next.
pub struct Workspace<'r> {
    spent: Option<Run>,
    inlines: InlineExpander<'r>,
    managed: ManagedFilter<'r>,
}

pub struct Mapper<'s, 'r, 'h, C: Consumer> {
    pub decoder: &'s Decoder<'r>,
    pub consumer: &'s C,
    pub workspaces: &'s Spares<Workspace<'r>>,
    pub queue: Queue<'s, Vec<(Slot, C::Part, TimeAccount)>>,
    pub joiner: Joiner<C::Part>,
    pub times: Joiner<TimeAccount>,
    pub after_join: AfterJoin<'h, C::Part>,
}

impl<'s, C: Consumer> Mapper<'s, '_, '_, C> {
    pub fn map(&mut self, scope: &ScopeFifo<'s>, runs: Vec<PendingRun>) -> Result<(), Halt> {
        let (mut task, mut size) = (Vec::new(), 0);
        let mut runs = runs.into_iter().peekable();
        while let Some(run) = runs.next() {
            size += run.size();
            task.push(run);
            if size >= EVENTS_PER_TASK || runs.peek().is_none() {
                self.start(scope, std::mem::take(&mut task));
                if self.queue.is_full() {
                    self.join_oldest()?;
                }
                size = 0;
            }
        }
        Ok(())
    }

    fn start(&mut self, scope: &ScopeFifo<'s>, runs: Vec<PendingRun>) {
        let (decoder, consumer, workspaces) = (self.decoder, self.consumer, self.workspaces);
        let map = move |pending: PendingRun, workspace: &mut Workspace| {
            let slot = pending.slot();
            let time = TimeAccount::of(
                pending.outline(),
                decoder.recording.capture.parameters.is_kernel_only,
            );
            let mut run = pending.build(consumer.needs().work, workspace.spent.take());
            let part = if decoder.only_managed {
                consumer.map(&workspace.managed.narrow(&mut run))
            } else if decoder.detail.inlines {
                consumer.map(&workspace.inlines.expand(&mut run))
            } else {
                consumer.map(&run)
            };
            run.turn = Default::default();
            workspace.spent = Some(run);
            (slot, part, time)
        };
        let new_workspace = move || Workspace {
            spent: None,
            inlines: InlineExpander::new(&decoder.recording.images),
            managed: ManagedFilter::new(&decoder.recording.images),
        };
        let task = move || {
            workspaces.lend_or(new_workspace, |workspace| {
                runs.into_iter().map(|run| map(run, workspace)).collect()
            })
        };
        self.queue.push(scope, move || decoder.stages.map.time(task));
    }

    /// False if no task is under way.
    fn join_oldest(&mut self) -> Result<bool, Halt> {
        let Some(parts) = self.queue.pop() else { return Ok(false) };
        self.decoder.stages.join.time(|| {
            for (slot, part, time) in parts {
                self.joiner.add(slot, part, |earlier, later| self.consumer.join(earlier, later));
                self.times.add(slot, time, TimeAccount::join);
            }
            (self.after_join)(&mut self.joiner).map(|()| true)
        })
    }

    pub fn finish(mut self) -> Result<(Joiner<C::Part>, Joiner<TimeAccount>), Halt> {
        while self.join_oldest()? {}
        Ok((self.joiner, self.times))
    }
}
