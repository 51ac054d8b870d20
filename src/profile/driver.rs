//! From a recording to a profile.

use std::collections::BTreeSet;

use super::builder::ProfileBuilder;
use super::flat::FlatFolder;
use super::functions::Functions;
use super::model::Profile;
use super::on_cpu::{OnCpu, OnCpuClocks};
use super::tasks::count_tasks;
use super::tree::Cost;
use super::tree_folder::{TreeFolder, Watch, add_trees};
use crate::calls::Consumer;
use crate::engine::{
    Consumed, DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder, Progress, Recording, Stats,
};
use crate::error::{Error, Result};
use crate::recording::event_names::{self, measures_time};
use crate::requests::{AllRequests, Requests};
use crate::waits::Waits;

#[derive(Clone, Copy, Default)]
pub struct Request<'a> {
    pub by_thread: bool,
    /// Whether to leave out the time off the CPU.
    pub on_cpu: bool,
    /// Whether to fill in the tree, whose size goes by the number of distinct stacks.
    pub stacks: bool,
    /// Picks, by name, the functions for [`Profiled::with_jumpers`].
    pub is_watched: Option<&'a (dyn Fn(&str) -> bool + Sync)>,
}

pub struct Profiled {
    pub profile: Profile,
    /// If any functions were watched: the stacks again, with those kept after a tail call.
    pub with_jumpers: Option<Profile>,
    pub requests: Requests,
    pub stats: Stats,
}

/// A folder keeps durations itself, so a pass that starts again needs a new one.
fn fold<C: Consumer>(
    decoder: &Decoder,
    clocks: Option<&OnCpuClocks>,
    make: impl Fn() -> C,
) -> Result<(C, Consumed<C::Part>)> {
    decoder.retry_with_callers(|is_retry| {
        let folder = make();
        let consumed =
            decoder.try_consume(&OnCpu(clocks, &folder), is_retry, None, &mut |_| Ok(()))?;
        Ok((folder, consumed))
    })
}

impl Recording {
    pub(crate) fn profile(
        &self,
        options: &DecodeOptions,
        request: Request,
        progress: Progress,
    ) -> Result<Profiled> {
        let Request { by_thread, on_cpu, stacks, is_watched } = request;
        let counted_event = self.capture.main_event().filter(|event| !measures_time(event));
        if let Some(event) = counted_event.filter(|_| is_watched.is_none()) {
            return self.profile_event(options, event, by_thread, progress);
        }
        let (names, is_sampled) = (self.names(), self.capture.is_sampled());
        let functions = Functions::new(&names, &self.images);
        let decoder = Decoder::new(self, options, DEFAULT_CHUNK_SIZE, progress)?;
        let waits = (on_cpu && !is_sampled).then(|| Waits::of_selection(&decoder)).transpose()?;
        let clocks = waits.map(|waits| OnCpuClocks::new(&waits));
        let (mut builder, mut with_jumpers) = (ProfileBuilder::new(&functions, by_thread), None);
        let stats = if stacks || is_watched.is_some() {
            let watch = |name| is_watched.is_some_and(|is_watched| is_watched(&names.of(name)));
            let (folder, Consumed { parts, stats }) = fold(&decoder, clocks.as_ref(), || {
                TreeFolder::new(by_thread, is_watched.map(|_| &watch as Watch))
            })?;
            folder.add_durations_to(&mut builder, &functions);
            add_trees(&mut builder, &parts, false);
            with_jumpers = is_watched.map(|_| {
                let mut builder = ProfileBuilder::new(&functions, false);
                add_trees(&mut builder, &parts, true);
                Profile { is_sampled, ..builder.finish() }
            });
            stats
        } else {
            let (folder, Consumed { parts, stats }) =
                fold(&decoder, clocks.as_ref(), || FlatFolder::new(&functions, by_thread))?;
            decoder.stages.join.time(|| folder.add_to(&mut builder, parts));
            stats
        };
        let finish =
            || Profile { resolution: self.timer_resolution(), is_sampled, ..builder.finish() };
        let mut profile = decoder.stages.join.time(finish);
        let mut requests = if on_cpu {
            Requests::default()
        } else {
            AllRequests::default().selected_by(&decoder)?
        };
        if !requests.list.is_empty() {
            count_tasks(&mut profile, &requests.list, &functions, by_thread);
        }
        let mut stats = stats.updated(&decoder);
        stats.warnings.append(&mut requests.warnings);
        Ok(Profiled { profile, with_jumpers, requests, stats })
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
        let decoder = Decoder::new(self, options, DEFAULT_CHUNK_SIZE, progress)?;
        let samples: Vec<_> =
            decoder.samples().filter(|sample| self.capture.event_name(sample) == event).collect();
        if samples.is_empty() {
            let known: BTreeSet<&str> =
                decoder.samples().map(|sample| self.capture.event_name(sample)).collect();
            let remedy = match Vec::from_iter(known).join(", ") {
                known if known.is_empty() => format!("record with --events {event}"),
                known => format!("it has samples of {known}"),
            };
            return Err(Error::Selection(format!(
                "the recording has no samples of {event}; {remedy}"
            )));
        }
        let functions = Functions::new(&names, &self.images);
        let mut builder = ProfileBuilder::new(&functions, by_thread);
        let stats = decoder.visit_chains(&samples, |sample, chain| {
            builder.add_chain(
                sample.thread,
                chain,
                Cost { events: sample.period, ..Cost::default() },
            );
            Ok(())
        })?;
        let profile = Profile { event: Some(event.into()), is_sampled: true, ..builder.finish() };
        Ok(Profiled { profile, with_jumpers: None, requests: Requests::default(), stats })
    }
}
