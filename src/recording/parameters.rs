//! How the trace was made: all that its packets do not say about themselves.

use std::ops::Range;
use std::str::FromStr;

use super::attr::Attrs;
use super::cursor::Cursor;
use super::format::{aux_action, pt_info};
use super::settings::Settings;
use super::time_scale::{TimeScale, TscConversion};

/// In the event's config. `AUXTRACE_INFO` has no mask for it.
const PSB_PERIOD_SHIFT: u32 = 24;

/// An Intel CPU, which decides the errata to work around. It parses from `FAMILY/MODEL[/STEPPING]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CpuModel {
    pub(crate) family: u16,
    pub(crate) model: u8,
    pub(crate) stepping: u8,
}

impl FromStr for CpuModel {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let mut numbers = text.split('/').map(|part| match part.trim().strip_prefix("0x") {
                Some(hex) => u8::from_str_radix(hex, 16).ok(),
                None => part.trim().parse().ok(),
            });
            let (family, model) = (numbers.next()??.into(), numbers.next()??);
            let stepping = numbers.next().unwrap_or(Some(0))?;
            numbers.next().is_none().then_some(Self { family, model, stepping })
        };
        parse().ok_or_else(|| {
            "expected FAMILY/MODEL/STEPPING as in /proc/cpuinfo, such as 6/85/4".into()
        })
    }
}

/// What is needed to turn MTC and CYC packets into TSC ticks. Zero stands for unknown.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub struct ClockRatios {
    /// One MTC packet per 2^n crystal ticks.
    pub mtc_period: u8,
    /// TSC ticks per crystal tick, as numerator and denominator.
    pub tsc_per_crystal: (u32, u32),
    /// The core-to-bus ratio at which one cycle takes one TSC tick.
    pub nominal_ratio: u8,
}

/// An address range that turns tracing on or off.
#[derive(Hash)]
pub struct Filter {
    /// File offsets, or kernel addresses when there is no path.
    pub range: Range<u64>,
    pub path: Option<String>,
    pub stops: bool,
}

#[derive(Hash)]
pub struct Parameters {
    /// `None` when the trace has no timestamps, or none that can be tied to the sideband.
    pub time_scale: Option<TimeScale>,
    pub ratios: ClockRatios,
    pub cpu: Option<CpuModel>,
    pub settings: Settings,
    pub compresses_returns: bool,
    pub is_snapshot: bool,
    /// About how many bytes lie between two PSBs, if that was chosen.
    pub psb_period: Option<usize>,
    /// User code was not traced.
    pub is_kernel_only: bool,
    pub traces_kernel: bool,
    pub filters: Vec<Filter>,
    /// It starts paused, and the kernel resumes and pauses it at other events.
    pub is_gated: bool,
}

impl Parameters {
    /// The clock that core ratios multiply. It is 100 MHz on all but some Atoms.
    pub fn bus_megahertz(&self) -> f64 {
        const TICKS: u64 = 1 << 32;
        let nanoseconds = self
            .time_scale
            .map(|scale| scale.nanoseconds(TICKS).wrapping_sub(scale.nanoseconds(0)));
        match (nanoseconds, self.ratios.nominal_ratio) {
            (Some(nanoseconds @ 1..), ratio @ 1..) => {
                TICKS as f64 * 1e3 / nanoseconds as f64 / f64::from(ratio)
            }
            _ => 100.0,
        }
    }

    /// The time from one MTC to the next, rounded up. `None` if MTCs do not tell the time.
    pub fn mtc_period_ns(&self) -> Option<u64> {
        let ClockRatios { mtc_period, tsc_per_crystal: (numerator, denominator), .. } = self.ratios;
        let ticks = (u64::from(numerator) << mtc_period).checked_div(denominator.into())?;
        let scale = self.time_scale.filter(|_| self.settings.has_mtc && ticks != 0)?;
        Some(scale.nanoseconds(ticks).wrapping_sub(scale.nanoseconds(0)).saturating_add(1))
    }

    pub fn without_trace() -> Self {
        Self {
            time_scale: None,
            ratios: ClockRatios::default(),
            cpu: None,
            settings: Settings::default(),
            compresses_returns: false,
            is_snapshot: false,
            psb_period: None,
            is_kernel_only: false,
            traces_kernel: false,
            filters: Vec::new(),
            is_gated: false,
        }
    }

    /// Reads the body of an `AUXTRACE_INFO` record. Old versions of perf write fewer words.
    pub(super) fn parse(
        info: &[u8],
        attrs: &Attrs,
        cpu: Option<CpuModel>,
    ) -> Result<Self, &'static str> {
        match Cursor(info).u32() {
            Some(pt_info::INTEL_PT) => {}
            Some(2) => return Err("its trace is Intel BTS, not Intel PT; use `perf script`"),
            Some(3) => {
                return Err(
                    "its trace is ARM CoreSight, not Intel PT, and ARM is out of scope; use `perf script`",
                );
            }
            Some(4) => {
                return Err(
                    "its trace is ARM SPE, not Intel PT, and ARM is out of scope; use `perf script`",
                );
            }
            _ => return Err("its trace is not Intel PT; use `perf script`"),
        }
        let words_from = |index: usize| Cursor::at(info, 8 + 8 * index as u64);
        let word = |index| words_from(index).and_then(|mut words| words.u64()).unwrap_or(0);
        let attr = attrs
            .of_pmu(word(pt_info::PMU_TYPE))
            .ok_or("it does not describe its Intel PT event, so it is damaged; record again")?;
        let setting = |mask_index| {
            let mask: u64 = word(mask_index);
            (attr.config & mask).checked_shr(mask.trailing_zeros()).unwrap_or(0)
        };

        let conversion = TscConversion {
            shift: word(pt_info::TIME_SHIFT),
            multiplier: word(pt_info::TIME_MULT) as u32,
            zero: word(pt_info::TIME_ZERO),
        };
        let settings = Settings::new(attr.config, word);
        let has_time = settings.has_tsc && word(pt_info::CAP_USER_TIME_ZERO) != 0;
        let filters = words_from(pt_info::FILTER_LENGTH + 1)
            .and_then(|mut rest| rest.bytes(word(pt_info::FILTER_LENGTH)))
            .map(|text| parse_filters(&Cursor(text).text()));
        Ok(Self {
            time_scale: conversion.scale().filter(|_| has_time),
            ratios: ClockRatios {
                mtc_period: setting(pt_info::MTC_PERIOD_MASK) as u8 & 15,
                tsc_per_crystal: (
                    word(pt_info::TSC_CTC_NUMERATOR) as u32,
                    word(pt_info::TSC_CTC_DENOMINATOR) as u32,
                ),
                nominal_ratio: word(pt_info::MAX_NONTURBO_RATIO) as u8,
            },
            cpu,
            settings,
            compresses_returns: setting(pt_info::NORETCOMP_MASK) == 0,
            is_snapshot: word(pt_info::SNAPSHOT_MODE) != 0,
            psb_period: Some(attr.config >> PSB_PERIOD_SHIFT & 15)
                .filter(|&power| power > 0)
                .map(|power| 2048 << power),
            is_kernel_only: attr.excludes_user(),
            traces_kernel: !attr.excludes_kernel(),
            filters: filters.unwrap_or_default(),
            is_gated: attr.aux_action & aux_action::START_PAUSED != 0,
        })
    }
}

/// Parses the kernel's syntax: `filter 0x1000/0x80@/bin/server,stop 0xffffffff81000000/0x10`.
fn parse_filters(text: &str) -> Vec<Filter> {
    let hex = |number: &str| u64::from_str_radix(number.trim_start_matches("0x"), 16).ok();
    let mut words = text.split([' ', ',', '\n']).filter(|word| !word.is_empty());
    let next_filter = || {
        let (action, place) = (words.next()?, words.next()?);
        let (range, path) =
            place.split_once('@').map_or((place, None), |(range, path)| (range, Some(path.into())));
        let (start, size) = range.split_once('/')?;
        let start = hex(start)?;
        Some(Filter {
            range: start..start.saturating_add(hex(size)?),
            path,
            stops: action == "stop",
        })
    };
    std::iter::from_fn(next_filter).collect()
}
