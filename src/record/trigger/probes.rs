//! The instructions to break at, and what each breakpoint is for.

use super::judge::Purposes;
use crate::record::RecordError;
use crate::record::symbols::CodeSite;

const DEBUG_REGISTERS: usize = 4;

/// One instruction to break at.
pub(in crate::record) struct Probe {
    pub site: CodeSite,
    pub purposes: Purposes,
}

/// Each instruction is listed once, with all its purposes, since breakpoints are few.
#[derive(Default)]
pub(in crate::record) struct Probes(pub(super) Vec<Probe>);

impl Probes {
    pub fn add(&mut self, sites: Vec<CodeSite>, give_purpose: impl Fn(&mut Purposes)) {
        for site in sites {
            let known = self.0.iter().position(|probe| probe.site.is_same_code(&site));
            let index = known.unwrap_or_else(|| {
                self.0.push(Probe { site, purposes: Purposes::default() });
                self.0.len() - 1
            });
            give_purpose(&mut self.0[index].purposes);
        }
    }

    pub fn check_count(&self) -> Result<(), RecordError> {
        if self.0.len() <= DEBUG_REGISTERS {
            return Ok(());
        }
        Err(RecordError::TooManyBreakpoints(self.0.iter().map(|p| p.site.name.clone()).collect()))
    }
}
