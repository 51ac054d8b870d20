//! The records that the recorder makes itself, because the kernel does not.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use perf_event_open_sys::bindings as abi;

use super::encoder::Encoder;
use crate::recording::TscConversion;
use crate::recording::format::misc::{self, KERNEL, USER};
use crate::recording::format::{aux_flag, pt_info, record};

const RECORD_TIME_CONV: u32 = 79;

pub(super) const MAX_BUILD_ID: usize = 20;
/// Leaves room in a record, whose size has 16 bits.
const MAX_POKE: usize = 32 << 10;

/// What ends every record but a sample. The default, at time 0, applies before all others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SampleId {
    pub pid: u32,
    pub tid: u32,
    pub time: u64,
    pub cpu: u32,
    pub event: u64,
}

/// An executable part of an address space.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ProcessMapping {
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    /// Major and minor.
    pub device: (u32, u32),
    pub inode: u64,
    pub protection: u32,
    pub flags: u32,
    pub path: PathBuf,
}

impl ProcessMapping {
    pub fn contains(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.length
    }

    /// overlayfs may put a layer's number in the high bits of the inode that `stat` reports.
    pub fn has_inode(&self, inode: u64) -> bool {
        self.inode as u32 == inode as u32
    }

    pub fn address_of(&self, file_offset: u64) -> Option<u64> {
        let offset = file_offset.checked_sub(self.file_offset)?;
        (offset < self.length).then(|| self.start + offset)
    }
}

/// What a decoder must know about the PT event, beyond its attr.
pub(crate) struct PtDescription<'a> {
    pub pmu_type: u32,
    /// The bits of `config` that a term sets.
    pub term_mask: &'a dyn Fn(&str) -> u64,
    pub tsc_conversion: Option<TscConversion>,
    pub is_snapshot: bool,
    pub has_ring_per_cpu: bool,
    pub is_cpu_wide: bool,
    pub tsc_ctc_ratio: (u64, u64),
    pub max_nonturbo_ratio: u64,
    pub filter: &'a str,
    pub has_event_trace: bool,
}

impl PtDescription<'_> {
    /// TIME_CONV and AUXTRACE_INFO, which open the data section.
    pub fn records(&self) -> Vec<u8> {
        let clock = self.tsc_conversion.unwrap_or_default();
        let clock = [clock.shift, clock.multiplier.into(), clock.zero];
        let mask = self.term_mask;
        let switch_source = match (self.has_ring_per_cpu, self.is_cpu_wide) {
            (false, _) => 0,
            (true, false) => 2,
            (true, true) => 3,
        };
        let mut info = Encoder::record(record::AUXTRACE_INFO, 0)
            .u32(pt_info::INTEL_PT)
            .u32(0)
            .u64(self.pmu_type.into())
            .u64s(clock)
            .u64(self.tsc_conversion.is_some().into())
            .u64s([mask("tsc"), mask("noretcomp"), switch_source])
            .u64s([self.is_snapshot.into(), self.has_ring_per_cpu.into()])
            .u64s([mask("mtc"), mask("mtc_period")])
            .u64s([self.tsc_ctc_ratio.0, self.tsc_ctc_ratio.1])
            .u64s([mask("cyc"), self.max_nonturbo_ratio])
            .u64(self.filter.len() as u64);
        if !self.filter.is_empty() {
            info = info.bytes(self.filter.as_bytes()).bytes(&[0]).align(8);
        }
        let time = Encoder::record(RECORD_TIME_CONV, 0).u64s(clock);
        let time = self.tsc_conversion.map(|_| time.end_record());
        let info = info.u64(self.has_event_trace.into()).end_record();
        [time.unwrap_or_default(), info].concat()
    }
}

/// Makes records that carry this identity.
pub(crate) struct Synthetic(pub SampleId);

impl Synthetic {
    /// For what the recorder did, on behalf of no thread or CPU.
    pub fn by_recorder(time: u64) -> Self {
        Self(SampleId { pid: u32::MAX, tid: u32::MAX, time, cpu: u32::MAX, event: 0 })
    }

    fn end(&self, record: Encoder) -> Vec<u8> {
        let id = self.0;
        let record = record.align(8).u32(id.pid).u32(id.tid);
        record.u64s([id.time, id.cpu.into(), id.event]).end_record()
    }

    pub fn thread_name(&self, name: &[u8]) -> Vec<u8> {
        let record = Encoder::record(record::COMM, 0);
        // perf's own record has room for 15 bytes, and /proc gives more for kernel threads.
        let name = &name[..name.len().min(15)];
        self.end(record.u32(self.0.pid).u32(self.0.tid).c_string(name))
    }

    /// A FORK that does not copy the parent's mappings.
    pub fn existing_thread(&self, parent: u32) -> Vec<u8> {
        let record = Encoder::record(record::FORK, misc::FORK_EXEC);
        let ids = [self.0.pid, parent, self.0.tid, parent];
        self.end(ids.into_iter().fold(record, Encoder::u32).u64(self.0.time))
    }

    /// An MMAP2, which names its file by build id when there is one.
    pub fn mapping(&self, mapping: &ProcessMapping, build_id: Option<&[u8]>) -> Vec<u8> {
        let has_id = build_id.map_or(0, |_| misc::MMAP_BUILD_ID);
        let record = Encoder::record(record::MMAP2, USER | has_id)
            .u32(self.0.pid)
            .u32(self.0.tid)
            .u64s([mapping.start, mapping.length, mapping.file_offset]);
        let record = match build_id {
            Some(id) => record.u32(id.len().min(MAX_BUILD_ID) as u32).fixed(id, MAX_BUILD_ID),
            None => record.u32(mapping.device.0).u32(mapping.device.1).u64s([mapping.inode, 0]),
        };
        let record = record.u32(mapping.protection).u32(mapping.flags);
        self.end(record.c_string(mapping.path.as_os_str().as_bytes()))
    }

    /// The MMAP of the kernel's text or of a module.
    pub fn kernel_mapping(name: &str, start: u64, length: u64, page_offset: u64) -> Vec<u8> {
        let record = Encoder::record(record::MMAP, KERNEL).u32(u32::MAX).u32(0).u64s([
            start,
            length,
            page_offset,
        ]);
        Self(SampleId::default()).end(record.c_string(name.as_bytes()))
    }

    /// Kernel code that has just appeared: a KSYMBOL, then its bytes in TEXT_POKE records.
    pub fn new_kernel_code(&self, name: &[u8], address: u64, code: &[u8]) -> Vec<u8> {
        // perf takes bytes from TEXT_POKE records only for out-of-line code.
        let symbol = Encoder::record(record::KSYMBOL, 0)
            .u64(address)
            .u32(code.len() as u32)
            .u16(abi::PERF_RECORD_KSYMBOL_TYPE_OOL as u16)
            .u16(0);
        let mut records = self.end(symbol.c_string(name));
        for (index, piece) in code.chunks(MAX_POKE).enumerate() {
            let poke = Encoder::record(record::TEXT_POKE, KERNEL)
                .u64(address + (index * MAX_POKE) as u64)
                .u16(0)
                .u16(piece.len() as u16);
            records.extend(self.end(poke.bytes(piece)));
        }
        records
    }

    /// An AUX record that says that trace was lost after `offset`.
    pub fn truncation(&self, offset: u64) -> Vec<u8> {
        self.empty_aux(offset, aux_flag::TRUNCATED)
    }

    /// The ring that filled up at `offset` is being traced into again.
    pub fn restart(&self, offset: u64) -> Vec<u8> {
        self.empty_aux(offset, aux_flag::RESTARTED)
    }

    pub fn trace_stopped(&self) -> Vec<u8> {
        self.empty_aux(0, aux_flag::STOPPED)
    }

    /// The first event was enabled after the time `began`, and the last one by now.
    pub fn trace_started(&self, began: u64) -> Vec<u8> {
        self.empty_aux(began, aux_flag::STARTED)
    }

    pub fn ran_elsewhere(&self, nanoseconds: u64) -> Vec<u8> {
        self.empty_aux(nanoseconds, aux_flag::RAN_ELSEWHERE)
    }

    pub(super) fn empty_aux(&self, offset: u64, flag: u64) -> Vec<u8> {
        self.end(Encoder::record(record::AUX, 0).u64s([offset, 0, flag]))
    }
}
