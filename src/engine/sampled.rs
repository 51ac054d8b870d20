//! Recordings without a trace: the chains that samples carry take the place of the stitch.

use super::decoder::Decoder;
use super::mapper::Halt;
use super::pass::Deliver;
use super::recording::Recording;
use crate::flow::Tally;
use crate::parallel::Spares;
use crate::recording::Sample;
use crate::recording::event_names::{is_switch, measures_time};
use crate::samples::{BranchStacks, Chain, Losses, Painter, StackLimits, Symbolizer};
use crate::stack::{Batch, Cut, Sequencer};

const SAMPLES_PER_TASK: usize = 256;
const SAMPLES_PER_ROUND: usize = 64 * SAMPLES_PER_TASK;

impl<'r> Decoder<'r> {
    pub fn symbolizer(&self) -> Symbolizer<'r> {
        let Recording { capture, images, .. } = self.recording;
        Symbolizer::new(capture, images, self.detail)
    }

    /// The chains that the samples carry themselves, worked out in parallel and given in order.
    pub(super) fn visit_own_chains<E>(
        &self,
        samples: &[&Sample],
        mut visit: impl FnMut(&Sample, Chain) -> Result<(), E>,
    ) -> Result<(), E> {
        let Recording { capture, images, .. } = self.recording;
        let (limits, mut losses) = (StackLimits::new(capture), Losses::default());
        let (mut branch_stacks, symbolizers) = (BranchStacks::default(), Spares::default());
        let size = |samples: &[&Sample]| {
            samples.iter().map(|sample| sample.body.len() as u64).sum::<u64>()
        };
        let (mut done, total) = (0, size(samples));
        for round in samples.chunks(SAMPLES_PER_ROUND) {
            let stacks: Vec<_> = round
                .iter()
                .map(|&sample| (sample, branch_stacks.add(sample.thread, &capture.fields(sample))))
                .collect();
            let work = |task: &[(&Sample, Vec<u64>)]| -> Vec<Chain> {
                symbolizers.lend_or(
                    || self.symbolizer(),
                    |symbolizer| {
                        task.iter()
                            .map(|(sample, calls)| symbolizer.chain(sample, calls, &limits))
                            .collect()
                    },
                )
            };
            let chains = self.workers.map(
                &self.stages.walk,
                stacks.chunks(SAMPLES_PER_TASK).collect(),
                work,
            );
            round.iter().zip(chains.into_iter().flatten()).try_for_each(|(sample, chain)| {
                losses.add(capture, sample, &chain);
                visit(sample, chain)
            })?;
            done += size(round);
            (self.progress)(done, total);
        }
        // Beside a trace, chains come from the trace, whose gaps say what is lost.
        if capture.is_sampled() {
            self.sample_warnings.get_or_init(|| losses.warnings(images));
        }
        Ok(())
    }

    /// Gives `deliver` the runs of slices that the selected samples are drawn as.
    pub(super) fn draw_samples(&self, has_waits: bool, deliver: Deliver) -> Result<Tally, Halt> {
        let capture = &self.recording.capture;
        let event = capture.main_event();
        let has_waits = has_waits && event.is_some_and(measures_time);
        let is_drawn = |name| Some(name) == event || (has_waits && is_switch(name));
        let samples: Vec<&Sample> =
            self.samples().filter(|sample| is_drawn(capture.event_name(sample))).collect();
        let uncut = Cut { times: 0..=u64::MAX, cpus: Vec::new(), ..self.selection.cut() };
        let mut sequencer = Sequencer::new(&uncut, None);
        let mut painter = Painter::new(capture, &samples, has_waits.then(|| self.selection.cut()));
        let mut batch = Batch::default();
        self.visit_own_chains(&samples, |sample, chain| {
            painter.add(sample, chain, &mut batch);
            if batch.is_full() {
                self.check_wanted()?;
                deliver(sequencer.sequence(std::mem::take(&mut batch)))
            } else {
                Ok(())
            }
        })?;
        let walked = Tally { times: painter.finish(&mut batch), ..Tally::default() };
        deliver(sequencer.sequence(batch))?;
        Ok(walked)
    }
}
