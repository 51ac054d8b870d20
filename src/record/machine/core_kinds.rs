//! The kinds of core in a hybrid CPU, each of which has its own PMU.

use std::path::Path;

use perf_event_open_sys::bindings as abi;

use super::cpu::parse_cpu_list;
use crate::record::procfs::setting;
use crate::record::sys::EventAttr;

const PMU_NAMES: [&str; 3] = ["cpu_core", "cpu_atom", "cpu_lowpower"];

/// Each PMU's type and CPUs. Empty if all cores are alike.
#[derive(Clone)]
pub(crate) struct CoreKinds(Vec<(u32, Vec<u32>)>);

impl CoreKinds {
    pub fn find() -> Self {
        Self::find_in(Path::new("/sys/bus/event_source/devices"))
    }

    fn find_in(devices: &Path) -> Self {
        let read = |name| {
            let pmu = devices.join(name);
            let cpus = parse_cpu_list(&setting(pmu.join("cpus"))?).ok()?;
            Some((setting(pmu.join("type"))?.parse().ok()?, cpus))
        };
        Self(PMU_NAMES.into_iter().filter_map(read).collect())
    }

    pub fn is_hybrid(&self) -> bool {
        self.0.len() > 1
    }

    /// The events that count `attr` on that CPU, or on any. A hardware event that names no PMU would
    /// count only while its thread is on a performance core.
    pub fn bind(&self, attr: EventAttr, cpu: Option<u32>) -> Vec<EventAttr> {
        let pmus = self.0.iter().filter(|(_, cpus)| cpu.is_none_or(|cpu| cpus.contains(&cpu)));
        let bind_to = |&(pmu, _): &(u32, _)| match attr.type_ {
            abi::PERF_TYPE_HARDWARE | abi::PERF_TYPE_HW_CACHE => {
                Some(EventAttr { config: attr.config | u64::from(pmu) << 32, ..attr })
            }
            abi::PERF_TYPE_RAW => Some(EventAttr { type_: pmu, ..attr }),
            _ => None,
        };
        let bound: Vec<_> = pmus.filter_map(bind_to).collect();
        if bound.is_empty() { vec![attr] } else { bound }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::record::sys::new_attr;

    #[test]
    fn a_hardware_event_is_opened_on_each_kind_of_core_that_it_can_meet() {
        let devices = tempfile::tempdir().unwrap();
        let bind = |pmu, config, cpu| {
            let bound = CoreKinds::find_in(devices.path()).bind(new_attr(pmu, config), cpu);
            Vec::from_iter(bound.iter().map(|attr| (attr.type_, attr.config)))
        };
        assert_eq!(bind(0, 5, None), [(0, 5)]);
        for (name, pmu, cpus) in [("cpu_core", "4\n", "0-11\n"), ("cpu_atom", "10\n", "12-19\n")] {
            let folder = devices.path().join(name);
            fs::create_dir(&folder).unwrap();
            fs::write(folder.join("type"), pmu).unwrap();
            fs::write(folder.join("cpus"), cpus).unwrap();
        }
        assert_eq!(bind(0, 5, None), [(0, 4 << 32 | 5), (0, 10 << 32 | 5)]);
        assert_eq!(bind(3, 5, Some(12)), [(3, 10 << 32 | 5)]);
        assert_eq!(bind(4, 0x20d1, None), [(4, 0x20d1), (10, 0x20d1)]);
        assert_eq!(bind(1, 2, None), [(1, 2)]);
    }
}
