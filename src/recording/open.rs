//! Opens a recording: a perf.data file or directory, or a file of bare packets.

use std::ops::Range;
use std::path::{Path, PathBuf};

use super::attr::Task;
use super::file_kind::{self, FileKind};
use super::format::{VERSION, entry};
use super::gather::{Gathered, gather, map_input};
use super::header::{Completeness, Header};
use super::history::{History, Patch};
use super::input::InputFile;
use super::limits::limits;
use super::mapped::{map_file, stable_hash};
use super::records::Records;
use super::spaces::MappedFile;
use super::span::Span;
use super::{Capture, Clocks, Copies, Parameters, Source, Stream, UNFINISHED, features, streams};
use crate::error::{Error, Result};

/// Code that a bare trace ran: a file, where it was mapped, and the file offset of that place.
#[derive(Hash)]
pub struct RawMapping {
    pub path: PathBuf,
    pub addresses: Range<u64>,
    pub offset: u64,
}

impl Capture {
    pub fn open_perf(input: InputFile) -> Result<Self> {
        let InputFile { bytes: file, path, directory, version } = input;
        let refuse = |problem: &str| Error::format(&path, problem);
        if FileKind::of(&file) != FileKind::PerfData {
            return Err(refuse(&file_kind::explain(&file, version.map(|_| &*path))));
        }
        let mut header = Header::parse(&file).map_err(refuse)?;
        for format in features::tracepoints(&file, &header) {
            header.attrs.describe(&format);
        }
        for (id, name) in features::event_names(&file, &header) {
            header.attrs.rename(id, &name);
        }
        if let Some(machine) =
            features::architecture(&file, &header).filter(|name| is_foreign(name))
        {
            return Err(refuse(&format!(
                "it was recorded on {machine}, and only x86 recordings can be read: ARM's CoreSight and SPE are out of scope; use `perf script`"
            )));
        }
        let Gathered { file, runs, part_versions, mut warnings } =
            gather(file, header.data.clone(), directory.as_deref())?;

        let is_unpacked = warnings.is_empty();
        let records = Records::read(&file, &runs, &header.attrs);
        let mut parameters = match records.trace_info {
            Some(info) => {
                Parameters::parse(info, &header.attrs, features::cpu_model(&file, &header))
                    .map_err(refuse)?
            }
            None => Parameters::without_trace(),
        };
        let mut history = History::replay(
            records.sideband(&header.attrs),
            &features::build_ids(&file, &header),
            parameters.traces_kernel,
        );
        parameters.is_gated |= history.is_gated;
        if parameters.time_scale.is_none() {
            history.pauses.forget_times();
        }
        if parameters.time_scale.is_none() && records.trace_info.is_some() {
            history.wakeups = Default::default();
        }
        if let Some(problem) = history.exceeded_limit() {
            return Err(refuse(&problem));
        }
        add_bpf_code(&mut history, features::bpf_code(&file, &header));
        let mut copies = Copies::default();
        let mut streams = match records.trace_info {
            None => Vec::new(),
            Some(_) if records.buffers.is_empty() => {
                streams::from_samples(&file, &header.attrs, &parameters, &history, &mut copies)
            }
            Some(_) => streams::assemble(
                &file,
                (records.buffers, records.extents),
                parameters.is_snapshot,
                &mut history,
                &mut copies,
            ),
        };
        if streams.iter().all(|stream| stream.spans.is_empty()) {
            streams.clear();
        }
        // A slow call that slept leaves no sample, and is still worth seeing.
        let has_spans = records.trace_info.is_none() && history.fired_spans().next().is_some();
        if streams.is_empty() && history.samples.is_empty() && !has_spans {
            return Err(refuse(match records.trace_info {
                _ if header.completeness == Completeness::Unfinished => {
                    "its recorder was killed, ran out of disk or is still running, and has saved no trace or sample; \
                     end a recording with Ctrl-C or SIGTERM"
                }
                _ if header.completeness == Completeness::CutShort
                    || records.broken_at.is_some() =>
                {
                    "it breaks off before any trace or sample; copy the file again, or record again"
                }
                Some(_) => {
                    "its Intel PT trace is empty; check that the target ran, and that a snapshot was taken"
                }
                None => {
                    "it holds no Intel PT trace and no samples; check that the target ran, or sample it more often"
                }
            }));
        }
        // A CPU's trace needs a thread, even when no record names one.
        for cpu in streams.iter().filter_map(Stream::cpu) {
            if history.schedule.switches(cpu).is_empty() {
                history.schedule.assign(0, Some(cpu), history.tasks.thread(Task::UNKNOWN, None));
            }
        }

        warnings.extend(history_warnings(&history, &streams));
        let limits = limits(&history, &parameters, &streams);
        warnings.extend(limits.iter().map(|limit| limit.warning.clone()));
        warnings.extend(match header.completeness {
            Completeness::Unfinished => Some(
                "the recording was not finished, so its end is missing: the recorder was killed, \
                 ran out of disk or is still running; decoding what is there"
                    .into(),
            ),
            Completeness::CutShort => Some(
                "the recording is cut short: its copy or its recorder was not finished; decoding what is there".into(),
            ),
            Completeness::Whole => records.broken_at.map(|offset| format!(
                "the record at byte {offset} is damaged or cut short; decoding what comes before it"
            )),
        });
        warnings.extend(directory.as_deref().and_then(version_warning));
        let has_lost_all = records.trace_info.is_some() && streams.is_empty();
        warnings.extend(absence_warning(has_lost_all, copies));
        let is_whole = header.completeness == Completeness::Whole && is_unpacked;
        // Where the end of the sideband is missing, so are its reports of trace.
        let has_excess = copies.has_excess
            && is_whole
            && records.broken_at.is_none()
            && history.lost_records == 0;
        warnings.extend(has_excess.then(|| {
            "the file has more trace than the kernel reported, so a part of it may be there twice; \
             use the file as the recorder wrote it"
                .into()
        }));
        let mut losses = vec![
            ("damage", u64::from(has_excess)),
            (UNFINISHED, u64::from(!is_whole || records.broken_at.is_some())),
            ("lost_data", copies.absent_starts + u64::from(has_lost_all)),
            ("lost_records", u64::from(history.lost_records > 0)),
            ("ran_elsewhere", u64::from(history.elsewhere_ns > 0)),
            ("lost_samples", u64::from(history.lost_samples > 0)),
            ("throttled", history.throttles * u64::from(streams.is_empty())),
            ("paused_for_guests", u64::from(history.is_partial)),
        ];
        losses.extend(limits.iter().filter_map(|limit| Some((limit.gap?, 1))));
        let clocks = directory.as_deref().and_then(Clocks::read).or_else(|| {
            let (perf_ns, unix_ns) = features::wall_clock(&file, &header)?;
            Some(Clocks { perf_ns, unix_ns, monotonic_ns: None })
        });
        let events = header.attrs.list;
        Ok(Self {
            file,
            path,
            directory,
            is_raw: false,
            parameters,
            streams,
            history,
            events,
            clocks,
            source_hash: version.map(|version| stable_hash((version, part_versions))),
            copies,
            losses,
            warnings,
        })
    }

    pub fn open_raw(
        path: &Path,
        parameters: Parameters,
        mappings: Vec<RawMapping>,
    ) -> Result<Self> {
        let (file, version) = map_input(path, true)?;
        let source_hash =
            version.map(|version| stable_hash((version, path.file_name(), &mappings)));
        let mut history = History::default();
        let thread = history.tasks.thread(Task { pid: 1, tid: 1 }, None);
        history.tasks.rename(thread, path.file_name().unwrap_or_default().as_encoded_bytes());
        for RawMapping { path, addresses, offset } in mappings {
            history.map(0, thread, MappedFile { path, build_id: None }, addresses, offset);
        }
        let copies = Copies { copied_bytes: file.len() as u64, ..Copies::default() };
        let mut span = Span::new(0);
        span.append(0..file.len(), 0);
        let streams = vec![Stream { source: Source::Thread(thread), spans: vec![span] }];
        Ok(Self {
            file,
            path: path.to_owned(),
            directory: None,
            is_raw: true,
            parameters,
            streams,
            history,
            events: Vec::new(),
            clocks: None,
            source_hash,
            copies,
            losses: Vec::new(),
            warnings: Vec::new(),
        })
    }
}

/// A name that is not known is more likely damaged than foreign.
fn is_foreign(architecture: &str) -> bool {
    ["aarch64", "arm", "ppc", "s390", "riscv", "mips", "loongarch", "sparc"]
        .iter()
        .any(|name| architecture.starts_with(name))
}

/// Turns BPF code into patches. Programs that take turns at one address are told apart by the
/// size and the order in which they were announced.
fn add_bpf_code(history: &mut History, functions: Vec<(u64, &[u8])>) {
    let kernel = &mut history.kernel;
    let mut announced: Vec<_> = kernel.symbols.iter().collect();
    for (address, code) in functions {
        let symbol = announced
            .iter()
            .position(|symbol| symbol.address == address && symbol.size as usize == code.len());
        let time = symbol.map_or(0, |index| announced.remove(index).time);
        kernel.patches.push(Patch { time, address, old: Vec::new(), new: code.to_vec() });
    }
    kernel.patches.sort_by_key(|patch| patch.time);
}

fn version_warning(directory: &Path) -> Option<String> {
    let path = Some(directory.join(entry::VERSION)).filter(|path| path.is_file())?;
    let version: u32 = str::from_utf8(&map_file(&path).ok()?).ok()?.trim().parse().ok()?;
    (version > VERSION).then(|| {
        format!(
            "the recording's format is version {version}, and this release knows up to {VERSION}, \
             so a loss could go unnoticed; use a newer ptrace-rs"
        )
    })
}

fn absence_warning(has_lost_all: bool, copies: Copies) -> Option<String> {
    if has_lost_all {
        return Some(
            "it was recorded with Intel PT, but all of the trace is missing and only samples are left; \
             use the file as the recorder wrote it, and check that a snapshot was taken"
                .into(),
        );
    }
    (copies.absent_bytes > 0).then(|| {
        format!(
            "{} bytes of trace that the CPU wrote are not in the file; use the file as the recorder wrote it",
            copies.absent_bytes
        )
    })
}

fn history_warnings(history: &History, streams: &[Stream]) -> Vec<String> {
    let mut warnings = Vec::new();
    if history.lost_records > 0 {
        warnings.push(format!(
            "the kernel dropped {} records, so code or samples may be missing and threads may be mixed up; \
             record with a larger data ring (--sideband-size, or perf's -m)",
            history.lost_records
        ));
    }
    if history.elsewhere_ns > 0 {
        warnings.push(format!(
            "the target ran for {} on CPUs that were not recorded, and that time may show as waiting; \
             record with --ignore-affinity",
            crate::units::duration(history.elsewhere_ns)
        ));
    }
    if history.lost_samples > 0 {
        warnings.push(format!(
            "the kernel dropped {} samples; sample less often",
            history.lost_samples
        ));
    }
    if history.throttles > 0 && streams.is_empty() {
        warnings.push(format!(
            "the kernel paused sampling {} times to limit its cost, so times are too low; sample less often",
            history.throttles
        ));
    }
    if history.is_partial {
        warnings.push(
            "the trace has holes, because this CPU cannot trace while KVM runs a guest".into(),
        );
    }
    warnings
}
