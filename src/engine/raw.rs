//! Bare packet files, whose code and clocks the user describes.

use std::path::{Path, PathBuf};
use std::time::Instant;

use super::{OpenOptions, Recording};
use crate::error::{Error, Result};
use crate::image::ElfFile;
use crate::pt::Segments;
use crate::recording::{
    Capture, ClockRatios, CpuModel, Parameters, RawMapping, TimeScale, map_file,
};

/// An ELF file with its load bias, or plain bytes with their address.
#[derive(Clone)]
pub struct RawImage {
    pub path: PathBuf,
    pub address: u64,
}

impl RawImage {
    fn mappings(&self) -> Result<Vec<RawMapping>> {
        let mapping = |start: u64, size: u64, offset| RawMapping {
            path: self.path.clone(),
            addresses: start..start.saturating_add(size),
            offset,
        };
        let Ok(elf) = ElfFile::open(&self.path) else {
            let size = map_file(&self.path).map_err(Error::reading(&self.path))?.len();
            return Ok(vec![mapping(self.address, size as u64, 0)]);
        };
        let code = elf.segments().iter().filter(|segment| segment.is_code).map(|segment| {
            let addresses = &segment.addresses;
            mapping(
                addresses.start.wrapping_add(self.address),
                addresses.end - addresses.start,
                segment.offset,
            )
        });
        Ok(code.collect())
    }
}

impl Recording {
    /// Times are TSC ticks, or offsets in the file if its first PSB+ has no TSC.
    pub(crate) fn open_raw(
        path: &Path,
        images: &[RawImage],
        cpu: Option<CpuModel>,
        ratios: ClockRatios,
    ) -> Result<Self> {
        let started = Instant::now();
        let mappings = images.iter().map(RawImage::mappings).collect::<Result<Vec<_>>>()?;
        let parameters =
            Parameters { ratios, cpu, compresses_returns: true, ..Parameters::without_trace() };
        let mut capture =
            Capture::open_raw(path, parameters, mappings.into_iter().flatten().collect())?;
        let first = Segments::new(&capture, &capture.streams[0].spans[0]).sync_point(0);
        capture.parameters.time_scale =
            first.and_then(|first| first.psb.tsc).map(|_| TimeScale::TICKS);
        Self::with_code(capture, &OpenOptions::default(), started)
    }
}
