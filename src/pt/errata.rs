//! The flaws in a CPU's trace, under Intel's ids. libipt knows which models have which.
//!
//! libipt's packet decoder deals with SKD007 and SKZ84. SKD010 and APL11 need no flag, because after
//! any overflow the walk takes up whichever packet first says where it is. Nor does SKL168,
//! which loses cycles just before a PSB, since the clock starts afresh at each one. Nor does
//! BDM70, a FUP in a PSB+ just before a TIP.PGE: nearly every model has it, and it is unmistakable.

use libipt_sys as ipt;

use crate::recording::CpuModel;

#[derive(Clone, Copy)]
pub struct Errata(pub(super) ipt::pt_errata);

impl Errata {
    /// A model that libipt does not know gets the workarounds that all recent ones need.
    pub fn of(model: Option<CpuModel>) -> Self {
        // SAFETY: `pt_errata` is a set of flags, and all zeros is the empty set.
        let mut errata: ipt::pt_errata = unsafe { std::mem::zeroed() };
        let is_known = model.is_some_and(|CpuModel { family, model, stepping }| {
            let cpu = ipt::pt_cpu { vendor: ipt::pt_cpu_vendor_pcv_intel, family, model, stepping };
            // SAFETY: both pointers are to live values, and neither is kept.
            unsafe { ipt::pt_cpu_errata(&mut errata, &cpu) >= 0 }
        });
        errata.set_bdm70(1);
        if !is_known {
            errata.set_skd022(1);
        }
        Self(errata)
    }

    /// The branch just before a transaction's abort may have a wrong target.
    pub fn bdm64(&self) -> bool {
        self.0.bdm64() != 0
    }

    /// A VM entry that turns tracing off may have a FUP, as if it had not run.
    pub fn skd022(&self) -> bool {
        self.0.skd022() != 0
    }

    /// The TIP.PGD of a direct branch out of an address filter may lack its target.
    pub fn skl014(&self) -> bool {
        self.0.skl014() != 0
    }

    /// An OVF may be followed by a FUP although tracing is off.
    pub fn apl12(&self) -> bool {
        self.0.apl12() != 0
    }
}
