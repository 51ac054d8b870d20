//! Chooses what each trace ring belongs to.

use super::target::Target;
use super::{Options, RecordError, procfs, sys};

pub(super) enum Layout {
    /// One for each of these CPUs, with whatever runs there.
    WholeCpus(Vec<u32>),
    /// One for each of these CPUs, shared by the target's threads and all that they create.
    SharedPerCpu(Vec<u32>),
    /// One for each of these threads. The kernel cannot make such a ring follow new threads.
    PerThread(Vec<u32>),
}

impl Layout {
    pub fn choose(options: &Options, target: &Target, online: &[u32]) -> Result<Self, RecordError> {
        Ok(match &options.cpus {
            Some(cpus) if cpus.is_empty() => Self::WholeCpus(online.to_vec()),
            Some(cpus) => match cpus.iter().find(|cpu| !online.contains(cpu)) {
                Some(&cpu) => return Err(RecordError::CpuOffline(cpu)),
                None => Self::WholeCpus(cpus.clone()),
            },
            None if options.per_thread || target.tids.is_some() => {
                Self::PerThread(target.existing_threads())
            }
            None if options.ignore_affinity => Self::SharedPerCpu(online.to_vec()),
            None => Self::SharedPerCpu(usable_cpus(target, online)),
        })
    }

    pub fn is_cpu_wide(&self) -> bool {
        matches!(self, Self::WholeCpus(_))
    }

    pub fn ring_count(&self) -> usize {
        let (Self::WholeCpus(each) | Self::SharedPerCpu(each) | Self::PerThread(each)) = self;
        each.len()
    }
}

/// A running program has chosen its CPUs. A command has yet to, and may take any in its cpuset.
fn usable_cpus(target: &Target, online: &[u32]) -> Vec<u32> {
    let allowed = match target.launch {
        Some(_) => own_cpuset().unwrap_or_default(),
        None => target
            .existing_threads()
            .into_iter()
            .filter_map(procfs::allowed_cpus)
            .flatten()
            .collect(),
    };
    let mut usable = online.to_vec();
    usable.retain(|cpu| allowed.contains(cpu));
    if usable.is_empty() { online.to_vec() } else { usable }
}

/// What a thread gets that asks for every CPU.
fn own_cpuset() -> Option<Vec<u32>> {
    let ask = || sys::allow_every_cpu().ok().and_then(|()| procfs::allowed_cpus("thread-self"));
    std::thread::Builder::new().spawn(ask).ok()?.join().ok()?
}
