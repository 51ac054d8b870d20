//! Whom some functions of one recording call, how often, and from which lines.

use std::collections::{BTreeMap, BTreeSet};

use super::suspects::Suspects;
use crate::annotate::{Counts, Listing, Meter, own_line};
use crate::engine::Decoder;
use crate::error::Result;
use crate::flow::Watched;
use crate::image::{Images, Location, SourceLine};
use crate::profile::Metric;

const STUB: &str = "@plt";

#[derive(Default)]
pub struct Callee {
    pub count: u64,
    /// What a report calls it. `memcpy` or an alias runs under another name.
    pub runs_as: String,
    /// The count of the instruction that calls it most, and that one's line.
    pub busiest: (u64, Option<SourceLine>),
}

#[derive(Default)]
pub struct Caller {
    /// By the name that the source has for it.
    pub callees: BTreeMap<String, Callee>,
    /// The cost of its own costliest line, and that line.
    pub busiest: (u64, Option<SourceLine>),
}

pub struct CallSites {
    pub callers: BTreeMap<String, Caller>,
    /// Functions that have no lines in a file that has some, such as a C library's in a static build.
    pub foreign: BTreeSet<String>,
}

impl CallSites {
    pub fn of(decoder: &Decoder, suspects: &Suspects, metric: Metric) -> Result<Self> {
        let images = &decoder.recording.images;
        let names =
            BTreeSet::from_iter(suspects.callers.iter().map(|caller| caller.name.to_owned()));
        let watched = Watched::by_name(move |name| names.contains(name) || name.ends_with(STUB));
        let (counts, _) = Counts::of(decoder, watched)?;
        let mut callers: BTreeMap<String, Caller> = BTreeMap::new();
        for function in counts.functions() {
            callers
                .entry(images.function_name(function))
                .or_default()
                .add(&counts, function, metric, images);
        }

        let named = counts
            .functions()
            .chain(counts.passed_over.iter().copied())
            .map(|start| (start, images.function_name(start)));
        let own = named.filter(|(_, name)| {
            suspects.by_name.get(name.as_str()).is_some_and(|change| change.is_own)
        });
        let (with_lines, without): (Vec<_>, Vec<_>) =
            own.partition(|&(start, _)| images.line(start).is_some());
        let files = BTreeSet::from_iter(with_lines.iter().map(|(start, _)| start.image().0));
        let foreign = without.into_iter().filter(|(start, _)| files.contains(&start.image().0));
        Ok(Self { callers, foreign: foreign.map(|(_, name)| name).collect() })
    }
}

impl Caller {
    fn add(&mut self, counts: &Counts, function: Location, metric: Metric, images: &Images) {
        let listing = Listing::new(counts, function, images);
        let (meter, mut lines) =
            (Meter::new(&listing, images), BTreeMap::<(String, u32), u64>::new());
        for (index, instruction) in
            listing.instructions.iter().enumerate().filter(|(_, it)| it.columns[0].count > 0)
        {
            let line = own_line(images, instruction.location, function);
            for (target, count) in meter.targets(index, 0) {
                let name = images.function_name(target);
                let callee = self.callees.entry(name.trim_end_matches(STUB).into()).or_default();
                callee.count += count;
                callee.runs_as = behind_stub(counts, target, images)
                    .unwrap_or_else(|| name.trim_end_matches(STUB).into());
                if count > callee.busiest.0 {
                    callee.busiest = (count, line.clone());
                }
            }
            if let Some(SourceLine { file, line }) = line {
                let time = meter.times(&[index], 0).self_ns;
                *lines.entry((file, line)).or_default() +=
                    if metric == Metric::Time { time } else { instruction.columns[0].count };
            }
        }
        if let Some(((file, line), cost)) = lines
            .into_iter()
            .max_by_key(|&(_, cost)| cost)
            .filter(|&(_, cost)| cost > self.busiest.0)
        {
            self.busiest = (cost, Some(SourceLine { file, line }));
        }
    }
}

/// The function that a stub led to in another file. The first time, it goes to the dynamic linker.
fn behind_stub(counts: &Counts, stub: Location, images: &Images) -> Option<String> {
    let edges = counts.edges(stub).iter().filter(|counted| counted.edge.is_stub);
    let mut targets = edges.filter_map(|counted| counted.edge.branch?.1);
    Some(
        images.function_name(
            targets.find(|target| target.function.image() != stub.image())?.function,
        ),
    )
}
