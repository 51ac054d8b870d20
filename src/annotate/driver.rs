//! From a function's name to its annotations.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use serde::Serialize;

use super::annotation::{Annotation, Shown};
use super::by_call::Group;
use super::counts::Counts;
use super::listing::Listing;
use super::sources::{SourceFile, Sources};
use crate::engine::{Decoder, Stats};
use crate::error::{Error, Result};
use crate::flow::Watched;
use crate::image::query::{closeness, unknown_function};
use crate::image::{Images, Location};

/// The calls on one side of the threshold.
#[derive(Clone, Copy, Serialize)]
pub struct Calls {
    pub calls: u64,
    pub time_ns: u64,
}

#[derive(Clone, Copy, Serialize)]
pub struct Split {
    pub slower_than_ns: u64,
    pub slow: Calls,
    pub usual: Calls,
}

pub struct Annotated {
    /// The one with the most time first.
    pub functions: Vec<Annotation>,
    /// The function that was asked for ran only as inlined code, within those.
    pub is_inlined: bool,
    pub split: Option<Split>,
    /// The timer's step in nanoseconds.
    pub resolution: Option<u64>,
    pub sources: Vec<SourceFile>,
    pub stats: Stats,
}

pub fn annotate(
    decoder: &Decoder,
    query: &str,
    slower_than: Option<u64>,
    shown: Shown,
    mut sources: Sources,
) -> Result<Annotated> {
    let (images, resolution) = (&decoder.recording.images, decoder.recording.timer_resolution());
    let (mut counts, split, mut stats) = match slower_than {
        None => Counts::of(decoder, Watched::matching(query))
            .map(|(counts, stats)| (counts, None, stats))?,
        Some(_) if resolution.is_none() && !decoder.recording.capture.is_sampled() => {
            return Err(Error::Selection(
                "the trace has no timestamps; leave out --slower-than".into(),
            ));
        }
        Some(slower_than_ns) => {
            let (counts, groups, stats) = Counts::by_call(decoder, query, slower_than_ns)?;
            let [slow, usual] =
                groups.map(|Group { calls, time, .. }| Calls { calls, time_ns: time });
            (counts, Some(Split { slower_than_ns, slow, usual }), stats)
        }
    };
    let is_inlined = counts.functions().next().is_none();
    if is_inlined {
        let (hosts, others) = hosts_of(query, &counts, images);
        let unknown = || match decoder.selection.cuts_tracks() {
            true => Error::Selection(format!(
                "no instruction of a function named {query} ran in the selection; if it was waiting for a callee throughout, select more"
            )),
            false => Error::Selection(unknown_function(query, others.iter().cloned())),
        };
        match (hosts.first(), slower_than) {
            (None, _) => return Err(unknown()),
            (Some(&host), Some(_)) => {
                return Err(Error::Selection(format!(
                    "{query} was inlined, so it has no calls to time; name a function that it is in, such as {}",
                    images.function_name(host)
                )));
            }
            (Some(_), None) => (counts, stats) = Counts::of(decoder, Watched::Functions(hosts))?,
        }
        let _has_run = counts.functions().next().ok_or_else(unknown)?;
    }
    let mut functions: Vec<Annotation> = counts
        .functions()
        .map(|function| Annotation::new(&counts, function, shown, images, &mut sources))
        .collect();
    functions.sort_by_key(|function| Reverse(function.times().total()));
    let mut stats = stats.updated(decoder);
    stats.warnings.append(&mut sources.problems);
    Ok(Annotated {
        functions,
        is_inlined,
        split,
        resolution,
        sources: sources.files().cloned().collect(),
        stats,
    })
}

/// The functions that have the named one inlined, and the names of all others.
fn hosts_of(query: &str, counts: &Counts, images: &Images) -> (Vec<Location>, BTreeSet<String>) {
    let (mut hosts, mut others) = (Vec::new(), BTreeSet::new());
    for &function in &counts.passed_over {
        others.insert(images.function_name(function));
        if images.line(function).is_none() {
            continue;
        }
        let instructions = Listing::new(counts, function, images).instructions;
        let mut scopes = Vec::from_iter(
            instructions.iter().map(|instruction| images.scope(instruction.location, function)),
        );
        scopes.dedup();
        let names = scopes
            .into_iter()
            .flat_map(|scope| images.scopes.chain(scope))
            .map(|scope| images.scopes.get(scope).name);
        let (named, unnamed): (BTreeSet<_>, _) =
            names.partition(|name| closeness(query, name).is_some());
        hosts.extend((!named.is_empty()).then_some(function));
        others.extend(unnamed);
    }
    (hosts, others)
}
