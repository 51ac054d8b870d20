//! A copy of the kernel's code, as the ELF core file that perf expects.

use std::io::{self, Write};

use super::encoder::Encoder;

const ELF_HEADER_SIZE: u16 = 64;
const PROGRAM_HEADER_SIZE: u16 = 56;
const PAGE_SIZE: usize = 4096;
const IDENTIFICATION: &[u8] = b"\x7fELF\x02\x01\x01";
const TYPE_CORE: u16 = 4;
const MACHINE_X86_64: u16 = 62;
const SEGMENT_LOAD: u32 = 1;
const READ_EXECUTE: u32 = 5;

pub(crate) struct CodeSegment {
    pub address: u64,
    pub bytes: Vec<u8>,
}

pub(crate) fn write_kcore(mut output: impl Write, segments: &[CodeSegment]) -> io::Result<()> {
    let count = u16::try_from(segments.len()).map_err(io::Error::other)?;
    let mut headers = Encoder::default()
        .fixed(IDENTIFICATION, 16)
        .u16(TYPE_CORE)
        .u16(MACHINE_X86_64)
        .u32(1)
        .u64s([0, ELF_HEADER_SIZE.into(), 0])
        .u32(0)
        .u16(ELF_HEADER_SIZE)
        .u16(PROGRAM_HEADER_SIZE)
        .u16(count)
        .align(ELF_HEADER_SIZE.into());
    let headers_size = headers.0.len() + segments.len() * usize::from(PROGRAM_HEADER_SIZE);
    let mut offset = headers_size.next_multiple_of(PAGE_SIZE) as u64;
    for segment in segments {
        let size = segment.bytes.len() as u64;
        let fields = [offset, segment.address, 0, size, size, PAGE_SIZE as u64];
        headers = headers.u32(SEGMENT_LOAD).u32(READ_EXECUTE).u64s(fields);
        offset += size;
    }
    output.write_all(&headers.align(PAGE_SIZE).0)?;
    segments.iter().try_for_each(|segment| output.write_all(&segment.bytes))
}
