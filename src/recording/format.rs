//! The numbers that perf.data is made of, under the kernel's and perf's names.

pub const MAGIC: &[u8; 8] = b"PERFILE2";
pub const HEADER_SIZE: u64 = 104;
pub const PIPE_HEADER_SIZE: u64 = 16;
pub const TYPE_TRACEPOINT: u32 = 2;
/// Ours, for a tracepoint until the file has its features. perf would refuse the whole file for
/// want of the tracepoint's format.
pub const TYPE_UNDESCRIBED_TRACEPOINT: u32 = 0x7fff_0002;
pub const TYPE_BREAKPOINT: u32 = 5;
/// Of the directory that `record` writes. Version 1 does not name itself.
pub const VERSION: u32 = 2;

/// What a recording directory holds.
pub mod entry {
    pub const DATA: &str = "data";
    pub const KCORE_DIR: &str = "kcore_dir";
    pub const SYMFS: &str = "symfs";
    pub const BUILD_IDS: &str = "buildid";
    pub const MEMORY: &str = "memory";
    pub const CLOCKS: &str = "clocks.json";
    pub const VERSION: &str = "version";
    pub const SNAPSHOTS: &str = "snapshots";
}

/// `PERF_RECORD_*`.
pub mod record {
    pub const MMAP: u32 = 1;
    pub const LOST: u32 = 2;
    pub const COMM: u32 = 3;
    pub const EXIT: u32 = 4;
    pub const THROTTLE: u32 = 5;
    pub const FORK: u32 = 7;
    pub const SAMPLE: u32 = 9;
    pub const MMAP2: u32 = 10;
    pub const AUX: u32 = 11;
    pub const ITRACE_START: u32 = 12;
    pub const LOST_SAMPLES: u32 = 13;
    pub const SWITCH: u32 = 14;
    pub const SWITCH_CPU_WIDE: u32 = 15;
    pub const KSYMBOL: u32 = 17;
    pub const TEXT_POKE: u32 = 20;
    /// The kernel writes the types below this one, and perf the rest.
    pub const FIRST_OF_PERFS_OWN: u32 = 64;
    pub const HEADER_ATTR: u32 = 64;
    pub const HEADER_TRACING_DATA: u32 = 66;
    pub const HEADER_BUILD_ID: u32 = 67;
    pub const ID_INDEX: u32 = 69;
    pub const AUXTRACE_INFO: u32 = 70;
    pub const AUXTRACE: u32 = 71;
    pub const HEADER_FEATURE: u32 = 80;
    pub const COMPRESSED: u32 = 81;
    pub const COMPRESSED2: u32 = 83;
}

/// `PERF_RECORD_MISC_*`. The meaning of the high bits depends on the record's type.
pub mod misc {
    pub const CPUMODE_MASK: u16 = 7;
    pub const KERNEL: u16 = 1;
    pub const USER: u16 = 2;
    pub const MMAP_DATA: u16 = 1 << 13;
    pub const COMM_EXEC: u16 = 1 << 13;
    pub const FORK_EXEC: u16 = 1 << 13;
    pub const SWITCH_OUT: u16 = 1 << 13;
    pub const SWITCH_OUT_PREEMPT: u16 = 1 << 14;
    pub const MMAP_BUILD_ID: u16 = 1 << 14;
    pub const BUILD_ID_SIZE: u16 = 1 << 15;
}

/// `PERF_SAMPLE_*`.
pub mod sample {
    pub const IP: u64 = 1 << 0;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const ADDR: u64 = 1 << 3;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const ID: u64 = 1 << 6;
    pub const CPU: u64 = 1 << 7;
    pub const PERIOD: u64 = 1 << 8;
    pub const STREAM_ID: u64 = 1 << 9;
    pub const RAW: u64 = 1 << 10;
    pub const BRANCH_STACK: u64 = 1 << 11;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
    pub const WEIGHT: u64 = 1 << 14;
    pub const DATA_SRC: u64 = 1 << 15;
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const TRANSACTION: u64 = 1 << 17;
    pub const REGS_INTR: u64 = 1 << 18;
    pub const PHYS_ADDR: u64 = 1 << 19;
    pub const AUX: u64 = 1 << 20;
    pub const CGROUP: u64 = 1 << 21;
    pub const DATA_PAGE_SIZE: u64 = 1 << 22;
    pub const CODE_PAGE_SIZE: u64 = 1 << 23;
    pub const WEIGHT_STRUCT: u64 = 1 << 24;
}

/// `PERF_REG_X86_*`.
pub mod register {
    pub const BX: u32 = 1;
    pub const SI: u32 = 4;
    pub const DI: u32 = 5;
    pub const BP: u32 = 6;
    pub const SP: u32 = 7;
    pub const IP: u32 = 8;
}

/// `HEADER_*`: the bit of each feature section.
pub mod feature {
    pub const TRACING_DATA: usize = 1;
    pub const BUILD_ID: usize = 2;
    pub const HOSTNAME: usize = 3;
    pub const OSRELEASE: usize = 4;
    pub const ARCH: usize = 6;
    pub const NRCPUS: usize = 7;
    pub const CPUDESC: usize = 8;
    pub const CPUID: usize = 9;
    pub const CMDLINE: usize = 11;
    pub const EVENT_DESC: usize = 12;
    pub const AUXTRACE: usize = 18;
    pub const BPF_PROG_INFO: usize = 25;
    pub const CLOCK_DATA: usize = 29;

    /// The bits that `record` has set until it is done, when it adds `AUXTRACE`. perf never writes
    /// just these, because it always names its version.
    pub const RECORDER_BEFORE_THE_END: u64 = 1 << BUILD_ID
        | 1 << HOSTNAME
        | 1 << OSRELEASE
        | 1 << ARCH
        | 1 << NRCPUS
        | 1 << CPUDESC
        | 1 << CPUID
        | 1 << CMDLINE
        | 1 << EVENT_DESC;
}

/// `PERF_AUX_FLAG_*`.
pub mod aux_flag {
    pub const TRUNCATED: u64 = 1;
    pub const OVERWRITE: u64 = 2;
    pub const PARTIAL: u64 = 4;

    // Ours, in AUX records of size 0, which perf passes over. The kernel uses the low 16 bits.
    /// The recorder began to stop every ring.
    pub const STOPPED: u64 = 1 << 63;
    /// It had started them all. The offset is the time at which it began to.
    pub const STARTED: u64 = 1 << 62;
    /// It had started one ring again, which had filled up at this offset.
    #[cfg(recorder)]
    pub const RESTARTED: u64 = 1 << 61;
    /// The target ran on CPUs that had no events. The offset is for how many nanoseconds.
    pub const RAN_ELSEWHERE: u64 = 1 << 60;
    /// The offset is an address at which the recorder had a breakpoint.
    pub const BREAKPOINT: u64 = 1 << 56;
    /// Stands for `aux_start_paused` in the trace's attr, which would upset a perf before 6.13.
    pub const GATED: u64 = 1 << 55;
}

/// The bits of an attr's `aux_action`.
pub mod aux_action {
    pub const START_PAUSED: u32 = 1;
    #[cfg(recorder)]
    pub const PAUSE: u32 = 2;
    #[cfg(recorder)]
    pub const RESUME: u32 = 4;
}

/// The index of each word in an Intel PT `AUXTRACE_INFO` record.
pub mod pt_info {
    /// The record's own type field, which comes before the words.
    pub const INTEL_PT: u32 = 1;

    pub const PMU_TYPE: usize = 0;
    pub const TIME_SHIFT: usize = 1;
    pub const TIME_MULT: usize = 2;
    pub const TIME_ZERO: usize = 3;
    pub const CAP_USER_TIME_ZERO: usize = 4;
    pub const TSC_MASK: usize = 5;
    pub const NORETCOMP_MASK: usize = 6;
    pub const SWITCH_SOURCE: usize = 7;
    pub const SNAPSHOT_MODE: usize = 8;
    pub const MTC_MASK: usize = 10;
    pub const MTC_PERIOD_MASK: usize = 11;
    pub const TSC_CTC_NUMERATOR: usize = 12;
    pub const TSC_CTC_DENOMINATOR: usize = 13;
    pub const CYC_MASK: usize = 14;
    pub const MAX_NONTURBO_RATIO: usize = 15;
    pub const FILTER_LENGTH: usize = 16;
}
