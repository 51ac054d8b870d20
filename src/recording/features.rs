//! The feature sections that decoding needs: build ids, the CPU model and BPF code.

use rustc_hash::FxHashMap;

use super::cursor::Cursor;
use super::format::{feature, misc};
use super::header::Header;
use super::parameters::CpuModel;

/// Build ids by path.
pub fn build_ids<'a>(header: &Header<'a>) -> FxHashMap<&'a [u8], &'a [u8]> {
    let mut entries = header.feature(feature::BUILD_ID).unwrap_or(Cursor(&[]));
    let next_entry = || {
        let (_kind, flags, size) = (entries.u32()?, entries.u16()?, entries.u16()?);
        let mut fields = Cursor(entries.bytes(size.checked_sub(8)?.into())?);
        let (_pid, id) = (fields.u32()?, fields.bytes(24)?);
        let length = if flags & misc::BUILD_ID_SIZE == 0 { 20 } else { id[20].min(20) };
        Some((fields.until_nul(), &id[..length.into()]))
    };
    std::iter::from_fn(next_entry).collect()
}

pub fn cpu_model(header: &Header) -> Option<CpuModel> {
    let mut fields = header.feature(feature::CPUID)?;
    fields.u32()?;
    fields.text().strip_prefix("GenuineIntel,")?.replace(',', "/").parse().ok()
}

/// The address and the machine code of each function of each BPF program.
pub fn bpf_code<'a>(header: &Header<'a>) -> Vec<(u64, &'a [u8])> {
    let mut functions = Vec::new();
    let mut programs = header.feature(feature::BPF_PROG_INFO).unwrap_or(Cursor(&[]));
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
