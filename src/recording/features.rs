//! The feature sections that decoding needs.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::format::{feature, misc};
use super::header::Header;
use super::parameters::CpuModel;
use super::tracing_data::{Format, formats};

/// Build ids by path.
pub fn build_ids<'a>(file: &'a [u8], header: &Header) -> FxHashMap<&'a [u8], &'a [u8]> {
    let next_entry = |entries: &mut Cursor<'a>| {
        let (_kind, flags, size) = (entries.u32()?, entries.u16()?, entries.u16()?);
        let mut fields = Cursor(entries.bytes(size.checked_sub(8)?.into())?);
        let (_pid, id) = (fields.u32()?, fields.bytes(24)?);
        let length = if flags & misc::BUILD_ID_SIZE == 0 { 20 } else { id[20].min(20) };
        Some((fields.until_nul(), &id[..length.into()]))
    };
    let pieces = header.feature(file, feature::BUILD_ID);
    pieces.flat_map(|mut entries| std::iter::from_fn(move || next_entry(&mut entries))).collect()
}

fn string(fields: &mut Cursor) -> Option<String> {
    let size = fields.u32()?;
    Some(Cursor(fields.bytes(size.into())?).text())
}

pub fn cpu_model(file: &[u8], header: &Header) -> Option<CpuModel> {
    let id = string(&mut header.feature(file, feature::CPUID).next()?)?;
    id.strip_prefix("GenuineIntel,")?.replace(',', "/").parse().ok()
}

/// As `uname -m` gives it.
pub fn architecture(file: &[u8], header: &Header) -> Option<String> {
    string(&mut header.feature(file, feature::ARCH).next()?)
}

/// The first id of each event, with its name.
pub fn event_names(file: &[u8], header: &Header) -> Vec<(u64, String)> {
    let mut events = header.feature(file, feature::EVENT_DESC).next().unwrap_or(Cursor(&[]));
    let (_count, attr_size) = (events.u32(), events.u32());
    let next_event = || {
        events.bytes(attr_size?.into())?;
        let (ids, name) = (events.u32()?, string(&mut events)?);
        Some(Cursor(events.bytes(8 * u64::from(ids))?).u64().map(|id| (id, name)))
    };
    std::iter::from_fn(next_event).flatten().collect()
}

pub fn tracepoints<'a>(file: &'a [u8], header: &Header) -> Vec<Format<'a>> {
    header.feature(file, feature::TRACING_DATA).flat_map(|section| formats(section.0)).collect()
}

/// One moment on perf's clock and in Unix time, if perf was given `--clockid`.
pub fn wall_clock(file: &[u8], header: &Header) -> Option<(u64, u64)> {
    let mut fields = header.feature(file, feature::CLOCK_DATA).next()?;
    let (_version_and_clock, unix) = (fields.u64()?, fields.u64()?);
    Some((fields.u64()?, unix))
}

/// The address and the machine code of each function of each BPF program.
pub fn bpf_code<'a>(file: &'a [u8], header: &Header) -> Vec<(u64, &'a [u8])> {
    let mut functions = Vec::new();
    let mut programs = header.feature(file, feature::BPF_PROG_INFO).next().unwrap_or(Cursor(&[]));
    programs.u32();
    while let (Some(info_size), Some(data_size), Some(_arrays)) =
        (programs.u32(), programs.u32(), programs.u64())
        && let (Some(info), Some(data)) =
            (programs.bytes(info_size.into()), programs.bytes(data_size.into()))
    {
        read_bpf_program(info, data, &mut functions);
    }
    functions
}

/// `info` is a `bpf_prog_info` whose pointers perf has turned into offsets in `data`.
fn read_bpf_program<'a>(
    info: &[u8],
    data: &'a [u8],
    functions: &mut Vec<(u64, &'a [u8])>,
) -> Option<()> {
    const JITED_PROG_INSNS: u64 = 24;
    const NR_JITED_KSYMS: u64 = 104;
    const JITED_KSYMS: u64 = 112;
    const JITED_FUNC_LENS: u64 = 120;
    let array = |field| Cursor::at(data, Cursor::at(info, field)?.u64()?);
    let (mut code, mut addresses, mut sizes) =
        (array(JITED_PROG_INSNS)?, array(JITED_KSYMS)?, array(JITED_FUNC_LENS)?);
    for _ in 0..Cursor::at(info, NR_JITED_KSYMS)?.u32()? {
        functions.push((addresses.u64()?, code.bytes(sizes.u32()?.into())?));
    }
    Some(())
}
