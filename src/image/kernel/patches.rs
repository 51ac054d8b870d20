//! Kernel code that changed while the trace ran, with each of its versions.

use std::ops::Range;

use crate::recording::Patch;

/// An instruction that starts in a site can end this far beyond it.
const OVERHANG: u64 = 15;

/// Addresses that are covered by overlapping patches.
pub struct PatchSite {
    pub addresses: Range<u64>,
    /// The bytes before the first patch, which may be unknown.
    original: Option<Vec<u8>>,
    /// The bytes after each patch, with its time.
    versions: Vec<(u64, Vec<u8>)>,
}

impl PatchSite {
    fn new<'a>(
        addresses: Range<u64>,
        patches: &[&Patch],
        copied: impl Fn(u64) -> Option<&'a [u8]>,
    ) -> Self {
        let size = (addresses.end - addresses.start) as usize;
        let copy = copied(addresses.start).filter(|copy| copy.len() >= size);
        let mut bytes = copy.map_or_else(
            || vec![0; size],
            |copy| copy[..copy.len().min(size + OVERHANG as usize)].to_vec(),
        );
        let overlay = |bytes: &mut [u8], patch: &Patch, with: &[u8]| {
            bytes[(patch.address - addresses.start) as usize..][..with.len()].copy_from_slice(with);
        };
        // The copy of the kernel may have been made before, between or after the patches.
        for patch in patches.iter().rev() {
            overlay(&mut bytes, patch, &patch.old);
        }
        let original = (copy.is_some() || !patches[0].old.is_empty()).then(|| bytes.clone());
        let versions = patches.iter().map(|patch| {
            overlay(&mut bytes, patch, &patch.new);
            (patch.time, bytes.clone())
        });
        Self { versions: versions.collect(), original, addresses }
    }

    /// The version that holds at `time`, numbered from 0 for the original. Trace time lags, so code
    /// that did not exist yet is taken from its first patch.
    pub fn at(&self, time: u64) -> (usize, &[u8]) {
        match (self.versions.partition_point(|&(from, _)| from <= time), &self.original) {
            (0, Some(original)) => (0, original),
            (applied, _) => (applied.max(1), &self.versions[applied.max(1) - 1].1),
        }
    }
}

/// Sites in address order.
pub struct PatchSites(Vec<PatchSite>);

impl PatchSites {
    /// `copied` gives the bytes from an address on, in the copy of the kernel.
    pub fn new<'a>(patches: &[Patch], copied: impl Fn(u64) -> Option<&'a [u8]>) -> Self {
        let end =
            |patch: &Patch| patch.address.checked_add(patch.old.len().max(patch.new.len()) as u64);
        let mut by_address: Vec<(&Patch, u64)> =
            patches.iter().filter_map(|patch| Some((patch, end(patch)?))).collect();
        by_address.sort_by_key(|(patch, _)| patch.address);

        let mut groups: Vec<(Range<u64>, Vec<&Patch>)> = Vec::new();
        for (patch, end) in by_address.into_iter().filter(|&(patch, end)| end > patch.address) {
            match groups.last_mut() {
                Some((addresses, group)) if patch.address < addresses.end => {
                    addresses.end = addresses.end.max(end);
                    group.push(patch);
                }
                _ => groups.push((patch.address..end, vec![patch])),
            }
        }
        let sites = groups.into_iter().map(|(addresses, mut group)| {
            group.sort_by_key(|patch| patch.time);
            PatchSite::new(addresses, &group, &copied)
        });
        Self(sites.collect())
    }

    /// The site that covers `address`, or else the start of the next one.
    pub fn find(&self, address: u64) -> Result<&PatchSite, u64> {
        match self.0.get(self.0.partition_point(|site| site.addresses.end <= address)) {
            Some(site) if site.addresses.start <= address => Ok(site),
            next => Err(next.map_or(u64::MAX, |site| site.addresses.start)),
        }
    }
}
