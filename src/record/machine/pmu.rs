//! The `intel_pt` PMU, as sysfs describes it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Obstacle;
use super::cpu::CpuInfo;
use crate::record::procfs::setting;

const DEVICES: &str = "/sys/bus/event_source/devices";

#[derive(Clone, Debug, Default)]
pub(crate) struct Pmu {
    pub type_id: u32,
    /// The bits of `attr.config` that each term sets.
    pub terms: BTreeMap<String, u64>,
    pub capabilities: BTreeMap<String, u64>,
    pub max_nonturbo_ratio: u64,
    /// TSC ticks to crystal clock ticks. Zeros where the CPU does not say.
    pub tsc_ctc_ratio: (u64, u64),
}

impl Pmu {
    pub fn find() -> Result<Self, Obstacle> {
        let devices = Path::new(DEVICES);
        Self::read(&devices.join("intel_pt"))
            .ok_or_else(|| explain_absence(&CpuInfo::read(), devices.exists()))
    }

    fn read(directory: &Path) -> Option<Self> {
        let number = |name| setting(directory.join(name))?.parse().ok();
        let ratio = || {
            let text = setting(directory.join("tsc_art_ratio"))?;
            let (numerator, denominator) = text.split_once(':')?;
            Some((numerator.parse().ok()?, denominator.parse().ok()?))
        };
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        Some(Self {
            type_id: number("type")? as u32,
            terms: read_table(&directory.join("format"), parse_config_bits),
            capabilities: read_table(&directory.join("caps"), hex),
            max_nonturbo_ratio: number("max_nonturbo_ratio").unwrap_or(0),
            tsc_ctc_ratio: ratio().unwrap_or_default(),
        })
    }

    /// Zero for a capability that this kernel does not know.
    pub fn capability(&self, name: &str) -> u64 {
        self.capabilities.get(name).copied().unwrap_or(0)
    }

    pub fn mask(&self, term: &str) -> u64 {
        self.terms.get(term).copied().unwrap_or(0)
    }

    pub fn address_ranges(&self) -> usize {
        match self.capability("ip_filtering") {
            0 => 0,
            _ => self.capability("num_address_ranges") as usize,
        }
    }
}

fn read_table(directory: &Path, parse: impl Fn(&str) -> Option<u64>) -> BTreeMap<String, u64> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let row = |entry: fs::DirEntry| {
        let value = parse(&setting(entry.path())?)?;
        Some((entry.file_name().into_string().ok()?, value))
    };
    entries.filter_map(row).collect()
}

/// Turns `config:14-17` into a mask.
fn parse_config_bits(text: &str) -> Option<u64> {
    let bits = text.strip_prefix("config:")?;
    let (low, high) = bits.split_once('-').unwrap_or((bits, bits));
    let (low, high): (u32, u32) = (low.parse().ok()?, high.parse().ok()?);
    (low <= high && high < 64).then(|| (u64::MAX >> (63 - high)) & (u64::MAX << low))
}

fn explain_absence(cpu: &CpuInfo, has_perf_events: bool) -> Obstacle {
    let model = cpu.field("model name").to_owned();
    if !has_perf_events || cpu.field("vendor_id").is_empty() {
        Obstacle::NoPerfEvents
    } else if cpu.field("vendor_id") != "GenuineIntel" {
        Obstacle::NotIntel { model }
    } else if cpu.has_flag("intel_pt") {
        Obstacle::NoDriver
    } else if cpu.has_flag("hypervisor") {
        Obstacle::VirtualMachine
    } else {
        Obstacle::CpuWithoutPt { model }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn capabilities_are_hex_and_ratios_are_decimal() {
        let sysfs = tempfile::tempdir().unwrap();
        for (name, text) in [
            ("type", "10\n"),
            ("format/mtc_period", "config:14-17\n"),
            ("format/notnt", "config:55\n"),
            ("caps/mtc_periods", "249\n"),
            ("max_nonturbo_ratio", "30\n"),
            ("tsc_art_ratio", "250:2\n"),
        ] {
            let path = sysfs.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        let pmu = Pmu::read(sysfs.path()).unwrap();
        assert_eq!((pmu.type_id, pmu.max_nonturbo_ratio), (10, 30));
        assert_eq!(pmu.tsc_ctc_ratio, (250, 2));
        assert_eq!(pmu.capability("mtc_periods"), 0x249);
        assert_eq!((pmu.mask("mtc_period"), pmu.mask("notnt")), (0x3c000, 1 << 55));
    }

    #[test]
    fn each_kind_of_machine_gets_its_own_reason() {
        let reason = |vendor, flags| {
            let text = format!("vendor_id\t: {vendor}\nmodel name\t: Model X\nflags\t: {flags}");
            explain_absence(&CpuInfo::from_text(&text), true).to_string()
        };
        assert!(reason("AuthenticAMD", "fpu hypervisor").contains("Model X is not an Intel CPU"));
        assert!(reason("GenuineIntel", "fpu hypervisor").contains("virtual machine"));
        assert!(reason("GenuineIntel", "fpu intel_pt").contains("dmesg"));
        assert!(reason("GenuineIntel", "fpu").contains("Broadwell"));
    }
}
