//! Tries each thing that recording needs. It asks the kernel, and trusts no version number.

use super::cpu::CpuInfo;
use super::{ByteSize, Obstacle, Pmu, RingCounts, RingSizes, locked_memory_allowance, online_cpus};
use crate::record::PrivilegeLevels;
use crate::record::attrs::EventKind;
use crate::record::kernel::RunningKernel;
use crate::record::procfs::setting;
use crate::record::sys::{AuxMode, PAGE_SIZE, Ring};

const TRIGGERS: &str = "triggers";
const KERNEL: &str = "kernel";

pub(crate) struct Finding {
    pub subject: &'static str,
    /// Without it nothing can be traced.
    pub is_essential: bool,
    pub verdict: Result<String, Obstacle>,
}

/// Which of the optional ways to record are open.
#[derive(Clone, Copy)]
pub(crate) struct Abilities {
    pub filters: bool,
    pub triggers: bool,
    pub kernel: bool,
}

impl Abilities {
    pub fn of(findings: &[Finding]) -> Self {
        let allows = |topic| {
            let mut related = findings.iter().filter(|finding| finding.subject.starts_with(topic));
            related.all(|finding| finding.verdict.is_ok())
        };
        let filters = Pmu::find().is_ok_and(|pmu| pmu.address_ranges() > 0);
        Self { filters, triggers: allows(TRIGGERS), kernel: allows(KERNEL) }
    }
}

/// For a bug report. It names neither the host nor the user.
pub(crate) fn describe_machine() -> String {
    let cpu = CpuInfo::read();
    let mut lines = vec![
        format!("ptrace-rs: {}", env!("PTRACE_RS_VERSION")),
        format!("kernel: {}", setting("/proc/sys/kernel/osrelease").unwrap_or_default()),
    ];
    let fields =
        ["model name", "vendor_id", "cpu family", "model", "stepping", "microcode", "flags"];
    lines.extend(fields.map(|field| format!("{field}: {}", cpu.field(field))));
    if let Ok(pmu) = Pmu::find() {
        lines.push(format!("max_nonturbo_ratio: {}", pmu.max_nonturbo_ratio));
        lines.push(format!("tsc_art_ratio: {}:{}", pmu.tsc_ctc_ratio.0, pmu.tsc_ctc_ratio.1));
        lines.extend(
            pmu.capabilities.iter().map(|(name, value)| format!("caps/{name}: {value:#x}")),
        );
        lines.extend(pmu.terms.iter().map(|(name, mask)| format!("format/{name}: {mask:#x}")));
    }
    lines.join("\n") + "\n"
}

/// Every event is opened disabled, so nothing is traced.
pub(crate) fn checkup() -> Vec<Finding> {
    let essential = |subject, verdict| Finding { subject, is_essential: true, verdict };
    let optional = |subject, verdict| Finding { subject, is_essential: false, verdict };
    let pmu = match Pmu::find() {
        Ok(pmu) => pmu,
        Err(obstacle) => return vec![essential("Intel PT", Err(obstacle))],
    };
    let cpus = online_cpus().unwrap_or_else(|_| vec![0]);
    let works = |result: Result<(), Obstacle>, note: &str| result.map(|()| note.to_owned());
    let pt = |scope| EventKind::intel_pt(pmu.type_id, 0, scope);
    let on_cpu = |mut kind: EventKind| {
        kind.attr.set_disabled(1);
        kind.open(None, Some(cpus[0])).map(drop)
    };
    let mut breakpoint = EventKind::breakpoint(checkup as fn() -> _ as usize as u64);
    breakpoint.attr.set_disabled(1);

    let own_programs = pt(PrivilegeLevels::User).open_on_self(None).map(drop);
    let is_allowed = own_programs.is_ok();
    let mut findings = vec![
        essential("Intel PT", Ok(describe_pmu(&pmu))),
        essential("own programs", works(own_programs, "a command, -p and -t can be traced")),
    ];
    if is_allowed {
        findings.extend([
            optional("clock", check_clock()),
            optional(
                TRIGGERS,
                works(breakpoint.open_on_self(None).map(drop), "hardware breakpoints work"),
            ),
        ]);
    }
    findings.extend([
        optional("ring size", check_ring_size(cpus.len())),
        optional("whole CPUs", works(on_cpu(pt(PrivilegeLevels::User)), "-a and -C can be traced")),
        optional(
            KERNEL,
            works(on_cpu(EventKind::kernel_code_changes()), "--scope kernel is allowed"),
        ),
        optional(
            "kernel code",
            works(RunningKernel::check_code_readable(), "/proc/kcore is readable"),
        ),
        optional(
            "kernel names",
            works(RunningKernel::check_symbols_visible(), "/proc/kallsyms shows addresses"),
        ),
    ]);
    findings
}

fn describe_pmu(pmu: &Pmu) -> String {
    let timing = match (pmu.capability("psb_cyc"), pmu.capability("mtc")) {
        (0, 0) => "coarse timing only",
        (0, _) => "MTC timing",
        _ => "cycle timing",
    };
    let cpu = CpuInfo::read();
    format!("{}: {timing}, {} address filters", cpu.field("model name"), pmu.address_ranges())
}

fn check_clock() -> Result<String, Obstacle> {
    let event = EventKind::dummy().open_on_self(None)?;
    let ring = Ring::map(&event, PAGE_SIZE)
        .map_err(|error| Obstacle::Refused { what: "a ring", error })?;
    ring.tsc_conversion().ok_or(Obstacle::NoTscClock)?;
    Ok("the kernel's clock is the TSC".to_owned())
}

fn check_ring_size(cpus: usize) -> Result<String, Obstacle> {
    let counts = RingCounts { trace: cpus, records: 3 * cpus };
    let best = |allowance| RingSizes::candidates(None, AuxMode::Overwrite, counts, allowance)[0];
    let (preferred, possible) = (best(None), best(locked_memory_allowance(cpus)));
    if possible != preferred {
        return Err(preferred.over_limit(counts, cpus));
    }
    Ok(format!("{} on each of {cpus} CPUs fits in locked memory", ByteSize(preferred.trace)))
}
