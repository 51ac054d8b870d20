//! From batches of marks to a profile.

use super::pipeline::{Pipeline, Progress, Stopwatch};
use super::stats::Stats;
use super::stitching::{DEFAULT_CHUNK_SIZE, Wanted, stitch};
use super::{DecodeOptions, Recording};
use crate::analysis::{Folder, Profile, ProfileBuilder, Watch};
use crate::error::Result;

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
        let profile = Profile { resolution: pipeline.timer_resolution(), ..builder.finish() };
        let with_jumpers = is_watched.map(|_| {
            let mut builder = ProfileBuilder::new(&names, &self.images, false);
            folder.add_trees_to(&mut builder, true);
            builder.finish()
        });
        stats.stage_seconds.encode = folding.seconds();
        stats.seconds = pipeline.seconds();
        Ok(Profiled { profile, with_jumpers, stats })
    }
}
