//! The first pass of an explanation, kept so that any of its calls can be explained later.

use super::call::Call;
use super::choice::{Choice, Request, choose};
use super::driver::{explain_choice, refuse_samples};
use super::model::Slowness;
use super::scatter::{Dot, Grid};
use super::text::slow_call;
use super::time_breakdown::Sideband;
use super::wording::Wording;
use crate::calls::Histogram;
use crate::engine::Decoder;
use crate::error::Result;
use crate::text::NameStyle;

pub struct Study {
    request: Request,
    /// Without its calls and its scatter.
    choice: Choice,
    /// Slowest first: the slow calls, and at least the request's top.
    pub slowest: Vec<Call>,
    /// Slowest first.
    pub dots: Vec<Dot>,
}

impl Study {
    pub fn new(decoder: &Decoder, request: Request, grid: Grid) -> Result<Self> {
        let recording = decoder.recording;
        refuse_samples(recording)?;
        let (names, resolution) = (recording.names(), recording.timer_resolution());
        let mut choice = choose(decoder, &names, &request, resolution, Some(grid))?;
        let slowest = std::mem::take(&mut choice.calls);
        let dots = std::mem::take(&mut choice.scatter).into_dots();
        Ok(Self { request, choice, slowest, dots })
    }

    /// More than one if the name that was asked for fits several.
    pub fn subjects(&self) -> impl Iterator<Item = &str> {
        self.choice.subjects.iter().map(|subject| &**subject)
    }

    /// Of the calls that were seen whole.
    pub fn durations(&self) -> &Histogram {
        &self.choice.durations
    }

    pub fn cut_calls(&self) -> u64 {
        self.choice.cut_calls
    }

    /// Those that [`Self::explain`] can be asked for.
    pub fn calls(&self) -> impl Iterator<Item = &Call> {
        self.slowest.iter().chain(self.dots.iter().map(|dot| &dot.slowest))
    }

    /// `decoder` must have the selection of the one that made the study.
    pub fn explain(&self, decoder: &Decoder, call: Call) -> Result<Vec<String>> {
        let is_slow = match self.choice.slowness {
            Slowness::Chosen(time) | Slowness::Unusual(time) => call.duration > time,
            Slowness::Fired(_) => self.slowest.iter().any(|fired| fired.is(&call)),
        };
        let choice =
            Choice { calls: vec![call], slow_among_them: is_slow.into(), ..self.choice.clone() };
        let context = (decoder.recording.names(), Sideband::new(decoder.recording));
        let explanation = explain_choice(decoder, &self.request, choice, context)?;
        let names = &Wording { names: &explanation.names, style: NameStyle::Short };
        let lines = |slow| slow_call(None, slow, &explanation, names);
        Ok(explanation.slowest.iter().flat_map(lines).collect())
    }
}
