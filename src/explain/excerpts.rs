//! A timeline of just the calls that an explanation is about.

use std::path::Path;

use super::model::Explanation;
use crate::calls::Subjects;
use crate::engine::{Decoder, Stats};
use crate::error::Result;
use crate::timeline::{Shape, write_timeline};

/// `decoder` must be the one that made the explanation.
pub fn write_excerpts(
    decoder: &Decoder,
    explanation: &Explanation,
    shape: Shape,
    path: &Path,
) -> Result<Stats> {
    let calls = explanation.slowest.iter().map(|slow| &slow.call);
    let starts = calls.clone().filter_map(|call| Some((call.track, call.events?[0])));
    let shape = Shape { subjects: Some(Subjects::Chosen(starts.collect())), ..shape };
    write_timeline(decoder, &shape, Some(&Vec::from_iter(calls.map(|call| call.times()))), path)
}
