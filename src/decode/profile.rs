//! From batches of marks to a profile.

use std::collections::BTreeSet;

use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::stats::Stats;
use super::stitching::{DEFAULT_CHUNK_SIZE, Wanted, stitch};
use super::{DecodeOptions, Recording};
use crate::analysis::{Cost, Folder, Profile, ProfileBuilder, Watch};
use crate::error::{Error, Result};
use crate::recording::event_names::{self, measures_time};

pub struct Profiled {
    pub profile: Profile,
    /// If any functions were watched: the stacks again, with those kept after a tail call.
    pub with_jumpers: Option<Profile>,
    pub stats: Stats,
}

impl Recording {
    pub(crate) fn profile(
        &self,
        options: &DecodeOptions,
        by_thread: bool,
        is_watched: Option<&(dyn Fn(&str) -> bool + Sync)>,
        progress: Progress,
    ) -> Result<Profiled> {
        let counted_event = self.capture.main_event().filter(|event| !measures_time(event));
        if let Some(event) = counted_event.filter(|_| is_watched.is_none()) {
            return self.profile_event(options, event, by_thread, progress);
        }
        let (names, folding) = (self.names(), Stopwatch::default());
        let watch = |name| is_watched.is_some_and(|is_watched| is_watched(&names.of(name)));
        let folder = Folder::new(by_thread, is_watched.map(|_| &watch as Watch));
        let add = &|number, batch| folding.time(|| folder.add(number, batch));
        let pipeline = Pipeline::new(self, options, DEFAULT_CHUNK_SIZE)?;
        let mut batches = 0;
        let (mut stats, _) = stitch(
            &pipeline,
            &Wanted { max_depth: usize::MAX, instruction_counts: true, cpu_tracks: false },
            progress,
            |batch, scope| {
                let number = batches;
                batches += 1;
                scope.spawn_fifo(move |_| add(number, batch));
            },
            || Ok(()),
        )?;

        let mut builder = ProfileBuilder::new(&names, &self.images, by_thread);
        folder.add_stacks_to(&mut builder);
        let is_sampled = self.capture.is_sampled();
        let profile =
            Profile { resolution: pipeline.timer_resolution(), is_sampled, ..builder.finish() };
        let with_jumpers = is_watched.map(|_| {
            let mut builder = ProfileBuilder::new(&names, &self.images, false);
            folder.add_trees_to(&mut builder, true);
            Profile { is_sampled, ..builder.finish() }
        });
        stats.stage_seconds.encode = folding.seconds();
        stats.seconds = pipeline.seconds();
        Ok(Profiled { profile, with_jumpers, stats })
    }

    /// Charges each sample of one event to its chain.
    pub(crate) fn profile_event(
        &self,
        options: &DecodeOptions,
        event: &str,
        by_thread: bool,
        progress: Progress,
    ) -> Result<Profiled> {
        let (names, event) = (self.names(), event_names::short(event));
        let pipeline = Pipeline::new(self, options, DEFAULT_CHUNK_SIZE)?;
        let samples: Vec<_> =
            pipeline.samples().filter(|sample| self.capture.event_name(sample) == event).collect();
        if samples.is_empty() {
            let known: BTreeSet<&str> =
                pipeline.samples().map(|sample| self.capture.event_name(sample)).collect();
            let remedy = match Vec::from_iter(known).join(", ") {
                known if known.is_empty() => format!("record with --events {event}"),
                known => format!("it has samples of {known}"),
            };
            return Err(Error::Selection(format!(
                "the recording has no samples of {event}; {remedy}"
            )));
        }
        let mut builder = ProfileBuilder::new(&names, &self.images, by_thread);
        let stats = pipeline.visit_chains(&samples, progress, |sample, chain| {
            builder.add_chain(
                sample.thread,
                chain,
                Cost { events: sample.period, ..Cost::default() },
            );
            Ok(())
        })?;
        let profile = Profile { event: Some(event.into()), is_sampled: true, ..builder.finish() };
        Ok(Profiled { profile, with_jumpers: None, stats })
    }
}
