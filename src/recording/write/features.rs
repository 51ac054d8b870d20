//! The sections that follow the data: what machine this was, which files ran, where the trace is.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use super::encoder::Encoder;
use super::records::MAX_BUILD_ID;
use super::tracing_data::Tracepoint;
use crate::recording::format::feature::{
    ARCH, AUXTRACE, BUILD_ID, CMDLINE, CPUDESC, CPUID, EVENT_DESC, HOSTNAME, NRCPUS, OSRELEASE,
};
use crate::recording::format::misc;

/// The size of an AUXTRACE record, without its trace.
const TRACE_HEADER_SIZE: u64 = 48;
/// The command line is only a note, so a huge one is cut.
const MAX_COMMAND_LINE: usize = 64 << 10;

/// One attr, and the id of each descriptor that was opened with it.
#[derive(Clone)]
pub(crate) struct EventDescription {
    pub name: String,
    pub attr: Vec<u8>,
    pub ids: Vec<u64>,
    pub tracepoint: Option<Tracepoint>,
}

pub(crate) struct Host {
    pub name: String,
    pub kernel_release: String,
    pub cpus_available: u32,
    pub cpus_online: u32,
    pub cpu_name: String,
    /// Vendor, family, model and stepping, which select the errata.
    pub cpu_identity: String,
    pub command_line: Vec<String>,
}

#[derive(Clone)]
pub(crate) struct ImageIdentity {
    pub path: PathBuf,
    pub build_id: Vec<u8>,
}

/// Each feature's number and content, in the file's order.
pub(super) fn sections(
    host: &Host,
    images: &[ImageIdentity],
    events: &[EventDescription],
    trace_offsets: &[u64],
) -> [(usize, Vec<u8>); 10] {
    let new = Encoder::default;
    let index = trace_offsets.iter().flat_map(|&at| [at, TRACE_HEADER_SIZE]);
    [
        (BUILD_ID, Encoder(images.iter().flat_map(build_id).collect())),
        (HOSTNAME, new().counted_string(&host.name)),
        (OSRELEASE, new().counted_string(&host.kernel_release)),
        (ARCH, new().counted_string("x86_64")),
        (NRCPUS, new().u32(host.cpus_available).u32(host.cpus_online)),
        (CPUDESC, new().counted_string(&host.cpu_name)),
        (CPUID, new().counted_string(&host.cpu_identity)),
        (CMDLINE, command_line(&host.command_line)),
        (EVENT_DESC, event_names(events)),
        (AUXTRACE, new().u64(trace_offsets.len() as u64).u64s(index)),
    ]
    .map(|(feature, content)| (feature, content.0))
}

fn build_id(image: &ImageIdentity) -> Vec<u8> {
    Encoder::record(0, misc::USER | misc::BUILD_ID_SIZE)
        .u32(u32::MAX)
        .fixed(&image.build_id, MAX_BUILD_ID)
        .u32(image.build_id.len().min(MAX_BUILD_ID) as u32)
        .c_string(image.path.as_os_str().as_bytes())
        .end_record()
}

fn command_line(words: &[String]) -> Encoder {
    let mut total = 0;
    let fits = |word: &&String| {
        total += word.len() + 1;
        total <= MAX_COMMAND_LINE
    };
    let kept: Vec<_> = words.iter().take_while(fits).collect();
    let start = Encoder::default().u32(kept.len() as u32);
    kept.iter().fold(start, |section, word| section.counted_string(word))
}

fn event_names(events: &[EventDescription]) -> Encoder {
    let attr_size = events.first().map_or(0, |event| event.attr.len());
    let start = Encoder::default().u32(events.len() as u32).u32(attr_size as u32);
    events.iter().fold(start, |section, event| {
        section
            .bytes(&event.attr)
            .u32(event.ids.len() as u32)
            .counted_string(&event.name)
            .u64s(event.ids.iter().copied())
    })
}
