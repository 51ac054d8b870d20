//! The CPUs and the system that a recording is made on.

use std::fs::File;
use std::io::{self, BufRead, BufReader};

use crate::record::procfs::setting;
use crate::recording::write::Host;

/// The kernel's own ceiling, which keeps a mistyped range from filling memory.
const MAX_CPUS: u32 = 8192;

/// The first CPU's entry in /proc/cpuinfo.
pub(super) struct CpuInfo(Vec<String>);

impl CpuInfo {
    pub fn read() -> Self {
        let lines = File::open("/proc/cpuinfo").map(|file| BufReader::new(file).lines());
        let lines = lines.into_iter().flatten().map_while(Result::ok);
        Self(lines.take_while(|line| !line.is_empty()).collect())
    }

    #[cfg(test)]
    pub fn from_text(text: &str) -> Self {
        Self(text.lines().map(str::to_owned).collect())
    }

    pub fn field(&self, name: &str) -> &str {
        let mut fields = self.0.iter().filter_map(|line| line.split_once(':'));
        let field = fields.find(|(key, _)| key.trim() == name);
        field.map_or("", |(_, value)| value.trim())
    }

    pub fn has_flag(&self, flag: &str) -> bool {
        self.field("flags").split(' ').any(|found| found == flag)
    }
}

/// Parses a list such as `8,9-11` into sorted, distinct numbers.
pub(crate) fn parse_cpu_list(text: &str) -> Result<Vec<u32>, String> {
    let mut cpus = crate::units::parse_ids(text)?.0;
    if let Some(cpu) = cpus.iter().find(|&&cpu| cpu >= MAX_CPUS) {
        return Err(format!("no machine has a CPU {cpu}"));
    }
    cpus.sort_unstable();
    cpus.dedup();
    Ok(cpus)
}

pub(crate) fn online_cpus() -> io::Result<Vec<u32>> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
    parse_cpu_list(list.trim()).map_err(io::Error::other)
}

pub(crate) fn describe_host(online: &[u32]) -> Host {
    let cpu = CpuInfo::read();
    let identity = ["vendor_id", "cpu family", "model", "stepping"].map(|name| cpu.field(name));
    let arguments = std::env::args_os().map(|word| word.to_string_lossy().into_owned());
    Host {
        name: setting("/proc/sys/kernel/hostname").unwrap_or_default(),
        kernel_release: setting("/proc/sys/kernel/osrelease").unwrap_or_default(),
        cpus_available: online.last().map_or(0, |highest| highest + 1),
        cpus_online: online.len() as u32,
        cpu_name: cpu.field("model name").to_owned(),
        cpu_identity: identity.join(","),
        command_line: arguments.collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_lists() {
        assert_eq!(parse_cpu_list("8,9-11,2,9").unwrap(), [2, 8, 9, 10, 11]);
        for bad in ["", "3-1", "a", "1,,2", "0-4000000000", "-1"] {
            assert!(parse_cpu_list(bad).is_err(), "{bad}");
        }
    }
}
