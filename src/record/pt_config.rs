//! Chooses the PT event's `config` word, within what the CPU supports.

use super::error::ConfigError;
use super::machine::Pmu;
use super::{Notice, TimerResolution};

/// Terms that the driver refuses without a capability.
const NEEDED_CAPABILITIES: [(&str, &str); 10] = [
    ("cyc", "psb_cyc"),
    ("cyc_thresh", "psb_cyc"),
    ("psb_period", "psb_cyc"),
    ("mtc", "mtc"),
    ("mtc_period", "mtc"),
    ("ptw", "ptwrite"),
    ("fup_on_ptw", "ptwrite"),
    ("pwr_evt", "power_event_trace"),
    ("event", "event_trace"),
    ("notnt", "tnt_disable"),
];

/// Terms whose values are listed, one bit each, in a capability.
const LISTED_VALUES: [(&str, &str); 3] = [
    ("mtc_period", "mtc_periods"),
    ("cyc_thresh", "cycle_thresholds"),
    ("psb_period", "psb_periods"),
];

/// Terms that mean nothing without another.
const NEEDED_TERMS: [(&str, &str); 2] = [("branch", "pt"), ("fup_on_ptw", "ptw")];

/// About 21 µs with a 24 MHz crystal, and the slowest that most CPUs offer.
const SLOWEST_MTC_PERIOD: u64 = 9;

pub(super) struct PtConfig<'a> {
    pmu: &'a Pmu,
    pub bits: u64,
    /// Where the CPU could not do what the resolution asks for.
    pub fallbacks: Vec<Notice>,
}

impl<'a> PtConfig<'a> {
    /// The resolution's terms, overridden by the comma-separated `raw_terms`.
    pub fn choose(
        pmu: &'a Pmu,
        resolution: TimerResolution,
        is_filtered: bool,
        raw_terms: &str,
        ring_size: u64,
    ) -> Result<Self, ConfigError> {
        let mut config = Self { pmu, bits: 0, fallbacks: Vec::new() };
        config.apply_resolution(resolution, is_filtered, ring_size);
        for term in raw_terms.split(',').filter(|term| !term.is_empty()) {
            config.apply_term(term.trim())?;
        }
        config.validate()?;
        Ok(config)
    }

    fn apply_resolution(&mut self, resolution: TimerResolution, is_filtered: bool, ring_size: u64) {
        let fine = resolution != TimerResolution::Low;
        for term in ["pt", "branch", "tsc"] {
            self.set(term, 1);
        }
        // Markers use PTWRITE where there is one, and it costs other programs nothing.
        self.set("ptw", self.pmu.capability("ptwrite"));
        self.set("noretcomp", (resolution == TimerResolution::High).into());

        let has_mtc = self.pmu.capability("mtc") != 0 && self.pmu.capability("mtc_periods") != 0;
        if has_mtc {
            self.set("mtc", 1);
            // MTCs keep coming outside a filter, and would be all that the ring holds. Inside it,
            // cycle counts fill in between them.
            let period = match (is_filtered, fine) {
                (true, _) => SLOWEST_MTC_PERIOD,
                (false, true) => 0,
                (false, false) => 3,
            };
            self.set_nearest("mtc_period", "mtc_periods", period, fine && !is_filtered);
        }
        if self.pmu.capability("psb_cyc") != 0 {
            // Decoding starts at a PSB, which comes every 2^(period + 11) bytes. Sixteen to a ring
            // keep the undecodable start of a snapshot small.
            let period = u64::from((ring_size / 16).max(1).ilog2().saturating_sub(11));
            self.set_nearest("psb_period", "psb_periods", period.min(3), false);
            if fine {
                self.set("cyc", 1);
                self.set_nearest("cyc_thresh", "cycle_thresholds", 1, true);
            }
        } else if fine {
            let source = if has_mtc { "MTC" } else { "TSC" };
            self.fallbacks.push(Notice::NoCycleTiming { source });
        }
    }

    /// Prefers the nearest lower value, which is the finer one.
    fn set_nearest(&mut self, term: &'static str, capability: &str, wanted: u64, announce: bool) {
        let supported = self.supported_values(capability);
        let lower = supported.iter().rfind(|&&value| value <= wanted);
        let used = lower.or(supported.first()).copied().unwrap_or(0);
        self.set(term, used);
        if announce && used != wanted {
            self.fallbacks.push(Notice::TermReplaced { term, wanted, used });
        }
    }

    fn supported_values(&self, capability: &str) -> Vec<u64> {
        let listed = self.pmu.capability(capability);
        (0..16).filter(|value| listed >> value & 1 == 1).collect()
    }

    fn apply_term(&mut self, text: &str) -> Result<(), ConfigError> {
        let (term, digits) = text.split_once('=').unwrap_or((text, "1"));
        let value = match digits.strip_prefix("0x") {
            Some(digits) => u64::from_str_radix(digits, 16),
            None => digits.parse(),
        };
        let value = value.map_err(|_| ConfigError::Syntax(text.to_owned()))?;
        let mask = self.pmu.mask(term);
        if mask == 0 {
            let (term, known) = (term.to_owned(), list(self.pmu.terms.keys()));
            return Err(ConfigError::UnknownTerm { term, known });
        }
        let highest = mask >> mask.trailing_zeros();
        if value > highest {
            return Err(ConfigError::BadValue {
                term: term.to_owned(),
                value,
                allowed: format!("0 to {highest}"),
            });
        }
        self.set(term, value);
        Ok(())
    }

    /// The driver's own rules, for which it gives no more than EINVAL.
    fn validate(&self) -> Result<(), ConfigError> {
        for (term, capability) in NEEDED_CAPABILITIES {
            if self.get(term) != 0 && self.pmu.capability(capability) == 0 {
                return Err(ConfigError::Unsupported { term, capability });
            }
        }
        for (term, capability) in LISTED_VALUES {
            let (value, supported) = (self.get(term), self.supported_values(capability));
            let is_checked = value != 0 || (term == "mtc_period" && self.get("mtc") != 0);
            if is_checked && !supported.contains(&value) {
                return Err(ConfigError::BadValue {
                    term: term.to_owned(),
                    value,
                    allowed: list(supported.iter()),
                });
            }
        }
        for (term, needed) in NEEDED_TERMS {
            // A kernel too old to know `pt` always traces branches.
            if self.get(term) != 0 && self.get(needed) == 0 && self.pmu.mask(needed) != 0 {
                return Err(ConfigError::NeedsTerm(term, needed));
            }
        }
        Ok(())
    }

    fn set(&mut self, term: &str, value: u64) {
        let mask = self.pmu.mask(term);
        self.bits = self.bits & !mask | value.wrapping_shl(mask.trailing_zeros()) & mask;
    }

    fn get(&self, term: &str) -> u64 {
        let mask = self.pmu.mask(term);
        (self.bits & mask).wrapping_shr(mask.trailing_zeros())
    }

    /// The terms that are not zero, in perf's syntax.
    pub fn terms(&self) -> String {
        let terms = self.pmu.terms.keys().filter(|term| self.get(term) != 0);
        let terms = terms.map(|term| format!("{term}={}", self.get(term)));
        terms.collect::<Vec<_>>().join(",")
    }
}

fn list(items: impl Iterator<Item = impl ToString>) -> String {
    let items: Vec<_> = items.map(|item| item.to_string()).collect();
    items.join(", ")
}

#[cfg(test)]
mod tests {
    use TimerResolution::{High, Low, Normal};

    use super::*;

    fn pmu(capabilities: &[(&str, u64)]) -> Pmu {
        let terms = [
            ("pt", 1),
            ("cyc", 2),
            ("fup_on_ptw", 1 << 5),
            ("mtc", 1 << 9),
            ("tsc", 1 << 10),
            ("noretcomp", 1 << 11),
            ("ptw", 1 << 12),
            ("branch", 1 << 13),
            ("mtc_period", 0xf << 14),
            ("cyc_thresh", 0xf << 19),
            ("psb_period", 0xf << 24),
        ];
        let table = |rows: &[(&str, u64)]| rows.iter().map(|&(k, v)| (k.to_owned(), v)).collect();
        Pmu { terms: table(&terms), capabilities: table(capabilities), ..Pmu::default() }
    }

    fn with_lists(mtc_periods: u64, cycle_thresholds: u64) -> Pmu {
        pmu(&[
            ("mtc", 1),
            ("psb_cyc", 1),
            ("mtc_periods", mtc_periods),
            ("cycle_thresholds", cycle_thresholds),
            ("psb_periods", 0x3f),
        ])
    }

    /// The expected words are those that stock perf 6.1 opens for the same terms.
    #[test]
    fn resolutions_on_skylake() {
        let skylake = with_lists(0x249, 0x3fff);
        let bits = |resolution, terms, size| {
            let config = PtConfig::choose(&skylake, resolution, false, terms, size).unwrap();
            assert!(config.fallbacks.is_empty());
            config.bits
        };
        assert_eq!(bits(Low, "", 4 << 20), 0x300e601);
        assert_eq!(bits(Normal, "", 4 << 20), 0x3082603);
        assert_eq!(bits(High, "", 4 << 20), 0x3082e03);
        assert_eq!(bits(Normal, "noretcomp", 4 << 20), 0x3082e03);
        assert_eq!(bits(Low, "", 64 << 10), 0x100e601);
    }

    #[test]
    fn a_lesser_cpu_gets_a_stated_fallback() {
        let broadwell = pmu(&[]);
        let config = PtConfig::choose(&broadwell, Normal, false, "", 4 << 20).unwrap();
        assert_eq!(config.terms(), "branch=1,pt=1,tsc=1");
        assert!(matches!(config.fallbacks[..], [Notice::NoCycleTiming { source: "TSC" }]));

        let coarse = with_lists(0b1000, 0b1);
        let config = PtConfig::choose(&coarse, Normal, false, "", 4 << 20).unwrap();
        assert_eq!((config.get("mtc_period"), config.get("cyc_thresh")), (3, 0));
        assert_eq!(config.fallbacks.len(), 2);
    }

    #[test]
    fn bad_terms_are_explained() {
        let skylake = with_lists(0x249, 0x3fff);
        let error = |terms| {
            PtConfig::choose(&skylake, Low, false, terms, 4 << 20).err().unwrap().to_string()
        };
        assert!(error("mtc_period=2").contains("Choose from 0, 3, 6, 9."));
        assert!(error("cyc=2").contains("0 to 1"));
        assert!(error("ptw").contains("ptwrite"));
        assert!(error("cycles").contains("cyc_thresh"));
        assert!(error("cyc=yes").contains("NAME=NUMBER"));
        assert!(error("pt=0").contains("`branch` needs `pt`"));
    }
}
