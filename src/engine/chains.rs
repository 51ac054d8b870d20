//! A call chain for each sample.

use super::decoder::Decoder;
use super::stats::Stats;
use crate::calls::is_managed;
use crate::error::Result;
use crate::flow::Tally;
use crate::recording::Sample;
use crate::samples::{Chain, ChainFinder};

impl Decoder<'_> {
    /// Gives each sample its chain: from the trace if that covers it, and else its own.
    pub fn visit_chains(
        &self,
        samples: &[&Sample],
        mut visit: impl FnMut(&Sample, Chain) -> Result<()>,
    ) -> Result<Stats> {
        let symbolizer = self.symbolizer();
        // A stub has no frame, but a chain must end where its sample was taken.
        let mut visit = |sample: &Sample, mut chain: Chain| {
            let place = symbolizer.place(sample);
            if place.role.is_plumbing() && chain.last() != Some(&place.function.into()) {
                chain.push(place.function.into());
            }
            chain.retain(|&name| !self.only_managed || is_managed(name, &self.recording.images));
            visit(sample, chain)
        };
        if self.recording.capture.is_sampled() {
            self.visit_own_chains(samples, visit)?;
            let times =
                samples.first().zip(samples.last()).map(|(first, last)| (first.time, last.time));
            return Stats::new(self, &Tally { times, ..Tally::default() });
        }
        let finder =
            ChainFinder::new(samples.iter().map(|&sample| (sample, symbolizer.place(sample))));
        let consumed = self.consume(&finder)?;
        let mut traced = finder.finish(consumed.parts).into_iter();
        self.visit_own_chains(samples, |sample, own| {
            visit(sample, traced.next().flatten().unwrap_or(own))
        })?;
        Ok(consumed.stats.updated(self))
    }
}
