//! Answers the page's questions about one recording, which stays open with its code and its index.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::RangeInclusive;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::json;

use super::address::Address;
use super::http::{Answer, Refusal, Request, Resource};
use super::lane::{Lane, Ticket};
use super::overview::{Describe, Overview};
use super::query::Query;
use super::studies::{Studies, find_call, study_json};
use crate::engine::{DEFAULT_CHUNK_SIZE, DecodeOptions, Decoder, Progress, Recording, SharedIndex};
use crate::error::{Error, Result};
use crate::timeline::{Shape, write_timeline};
use crate::units::{grouped, seconds};

pub struct Exploring {
    pub options: DecodeOptions,
    /// Of each window.
    pub shape: Shape,
    pub opening: Option<Address>,
}

pub struct Explorer {
    recording: Recording,
    exploring: Exploring,
    describe: Describe,
    prepared: OnceLock<(Overview, SharedIndex)>,
    studies: Studies,
    /// Requests wait in this one until the overview is there.
    waiting_room: Lane,
    /// Windows have a lane of their own, so that they do not wait for a pass over everything.
    windows: Lane,
    calls: Lane,
}

/// A window keeps its place in the lane until it is sent, which bounds the files too.
struct Sending<'a> {
    file: File,
    _ticket: Ticket<'a>,
}

impl Read for Sending<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.file.read(buffer)
    }
}

impl Explorer {
    /// Fails if the selection is not in the recording.
    pub fn new(recording: Recording, exploring: Exploring, describe: Describe) -> Result<Self> {
        Decoder::new(&recording, &exploring.options, DEFAULT_CHUNK_SIZE, &|_, _| {})?;
        let (prepared, studies) = Default::default();
        let [waiting_room, windows, calls]: [Lane; 3] = Default::default();
        waiting_room.block();
        Ok(Self { recording, exploring, describe, prepared, studies, waiting_room, windows, calls })
    }

    /// Makes the overview and the index, or reads them from the cache.
    pub fn prepare(&self, progress: Progress) -> Result<&Overview> {
        let progress = |done, total| {
            self.waiting_room.advance(done, total);
            progress(done, total);
        };
        let decoder =
            |options| Decoder::new(&self.recording, options, DEFAULT_CHUNK_SIZE, &progress);
        let whole = decoder(&self.exploring.options)?;
        let overview = Overview::of(&whole, self.describe)?;
        // All windows share one index, which is another than that of some threads alone.
        let options = self.options_during(overview.start..=overview.end);
        let window = decoder(&options)?.with_index(&whole.shared_index());
        window.prepare_index()?;
        let (overview, _) = self.prepared.get_or_init(|| (overview, window.shared_index()));
        self.waiting_room.unblock();
        Ok(overview)
    }

    /// `None` if there is no such path.
    pub fn get(&self, path: &str, request: &Request) -> Option<Answer<'_>> {
        Some(match path {
            "progress" => Ok(Resource::json(&json!({
                "overview": self.waiting_room.progress(),
                "window": self.windows.progress(),
                "calls": self.calls.progress(),
            }))),
            "overview" => self.overview(request),
            "trace" => self.timeline(request, &self.exploring.options, &self.exploring.shape),
            "window" => self.window(request),
            "functions" => self.functions(request),
            "calls" => self.calls(request),
            "explanation" => self.explanation(request),
            _ => return None,
        })
    }

    fn prepared(&self, request: &Request) -> Result<&(Overview, SharedIndex), Refusal> {
        loop {
            if let Some(prepared) = self.prepared.get() {
                return Ok(prepared);
            }
            self.waiting_room.wait(request)?;
        }
    }

    fn options_during(&self, times: RangeInclusive<u64>) -> DecodeOptions {
        let selected = self.exploring.options.times.clone().unwrap_or(0..=u64::MAX);
        let times = *times.start().max(selected.start())..=*times.end().min(selected.end());
        DecodeOptions { times: Some(times), ..self.exploring.options.clone() }
    }

    /// Waits for the lane, and decodes for as long as the client waits too.
    fn decode<T>(
        &self,
        (lane, request): (&Lane, &Request),
        options: &DecodeOptions,
        work: impl FnOnce(&Decoder, &Overview) -> Result<T, Refusal>,
    ) -> Result<T, Refusal> {
        let (overview, index) = self.prepared(request)?;
        let _shift = lane.wait(request)?;
        let (progress, is_wanted) =
            (|done, total| lane.advance(done, total), || request.is_wanted());
        let decoder = Decoder::new(&self.recording, options, DEFAULT_CHUNK_SIZE, &progress)?;
        work(&decoder.with_index(index).only_while(&is_wanted), overview)
    }

    fn overview(&self, request: &Request) -> Answer<'_> {
        let (overview, _) = self.prepared(request)?;
        let options = &self.exploring.options;
        let mut json =
            overview.json(&Decoder::new(&self.recording, options, DEFAULT_CHUNK_SIZE, &|_, _| {})?);
        json["opening"] = json!(self.exploring.opening.as_ref().map(|address| &address.0));
        json["max_slices"] = json!(self.exploring.shape.max_slices);
        Ok(Resource::json(&json))
    }

    fn window(&self, request: &Request) -> Answer<'_> {
        let query = Query::parse(request.query, &["from", "to", "slices"])?;
        let (from, to) = (query.time("from")?, query.time("to")?);
        if to <= from {
            return Err(Refusal::bad_request("a window must end after it starts"));
        }
        let mut shape = self.exploring.shape.clone();
        if query.text("slices").is_some() {
            let (slices, most) =
                (query.number("slices", "a whole number")?, shape.max_slices.unwrap_or(u64::MAX));
            if !(1..=most).contains(&slices) {
                let most = grouped(most);
                return Err(Refusal::bad_request(format!(
                    "slices must be from 1 to {most}, the --max-slices of `view`"
                )));
            }
            shape.max_slices = Some(slices);
        }
        let (Overview { start, end, .. }, _) = self.prepared(request)?;
        if to <= *start || *end <= from {
            return Err(Refusal::bad_request(format!(
                "that window has no trace, which reaches from {start} to {end} ns ({} to {} s)",
                seconds(*start),
                seconds(end.saturating_add(999))
            )));
        }
        self.timeline(request, &self.options_during(from..=to), &shape)
    }

    fn timeline(&self, request: &Request, options: &DecodeOptions, shape: &Shape) -> Answer<'_> {
        let _ticket = self.windows.join()?;
        let unwritable = |cause| Error::writing(&env::temp_dir())(cause);
        let (mut file, stats) = self.decode((&self.windows, request), options, |decoder, _| {
            // It has no name, so Ctrl-C leaves nothing behind.
            let file = tempfile::tempfile().map_err(unwritable)?;
            let path = PathBuf::from(format!("/dev/fd/{}", file.as_raw_fd()));
            match write_timeline(decoder, shape, None, &path) {
                Ok(stats) => Ok((file, stats)),
                Err(Error::Write { source, .. }) => Err(unwritable(source).into()),
                Err(error) => Err(error.into()),
            }
        })?;
        let length = file.stream_position().map_err(unwritable)?;
        file.rewind().map_err(unwritable)?;
        let summary = json!({
            "slices": stats.slices,
            "thinning": stats.thinning,
            "waits_left_out": stats.waits_left_out,
            "gaps": stats.gaps(),
        });
        Ok(Resource::new("application/octet-stream", Sending { file, _ticket })
            .with_header("Content-Length", length)
            .with_header("Timeline-Summary", summary))
    }

    fn functions(&self, request: &Request) -> Answer<'_> {
        let query = Query::parse(request.query, &["search"])?;
        let (overview, _) = self.prepared(request)?;
        Ok(Resource::json(&overview.search(query.text("search").unwrap_or_default())))
    }

    fn calls(&self, request: &Request) -> Answer<'_> {
        let topic = Studies::topic(&Query::parse(request.query, &["function", "fired"])?)?;
        let options = &self.exploring.options;
        let study = self.studies.known(&topic).map(Ok).unwrap_or_else(|| {
            let _ticket = self.calls.join()?;
            self.decode((&self.calls, request), options, |decoder, overview| {
                self.studies.get(topic, (decoder, options), overview)
            })
        })?;
        Ok(Resource::json(&study_json(&study, &self.recording)))
    }

    fn explanation(&self, request: &Request) -> Answer<'_> {
        let query = Query::parse(request.query, &["function", "fired", "tid", "start", "end"])?;
        let (topic, options) = (Studies::topic(&query)?, &self.exploring.options);
        let place =
            (query.number("tid", "a thread's id")?, query.time("start")?, query.time("end")?);
        let _ticket = self.calls.join()?;
        let lines = self.decode((&self.calls, request), options, |decoder, overview| {
            let study = self.studies.get(topic, (decoder, options), overview)?;
            Ok(study.explain(decoder, find_call(&study, &self.recording, place)?)?)
        })?;
        Ok(Resource::json(&json!(lines)))
    }
}
