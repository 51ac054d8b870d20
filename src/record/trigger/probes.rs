//! The instructions to break at, and what each breakpoint is for.

use crate::record::symbols::CodeSite;

pub(super) const DEBUG_REGISTERS: usize = 4;

/// What a breakpoint is for. One address may serve several purposes.
#[derive(Clone, Copy, Default)]
pub(super) struct Purposes {
    pub fires: bool,
    pub starts_span: bool,
    pub stops_span: bool,
    /// The first instruction of a function whose calls are timed.
    pub enters: bool,
    /// A timed call may jump here again before it returns.
    pub is_reentered: bool,
    /// A return instruction of a timed function, or of one that it calls last.
    pub returns: bool,
    /// A tail call that is not followed.
    pub leaves: bool,
    /// The instruction after a call of a timed function.
    pub follows_call: bool,
    /// The kernel stops the trace here.
    pub pauses: bool,
    pub resumes: bool,
}

impl Purposes {
    /// A start can wait in the ring until its end arrives.
    pub fn wakes_recorder(self) -> bool {
        self.fires || self.stops_span || self.returns || self.leaves || self.follows_call
    }

    pub fn is_gate(self) -> bool {
        self.pauses || self.resumes
    }
}

/// One instruction to break at.
#[derive(Clone)]
pub(super) struct Probe {
    pub site: CodeSite,
    pub purposes: Purposes,
}

impl Probe {
    /// The user did not name the exits, so messages leave them out.
    pub fn is_named(&self) -> bool {
        let purposes = self.purposes;
        purposes.enters || !(purposes.returns || purposes.leaves || purposes.follows_call)
    }
}

/// Each instruction is listed once, with all its purposes, since breakpoints are few.
#[derive(Clone, Default)]
pub(super) struct Probes(pub Vec<Probe>);

impl Probes {
    pub fn add<'a>(
        &mut self,
        sites: impl IntoIterator<Item = &'a CodeSite>,
        give_purpose: impl Fn(&mut Purposes),
    ) {
        for site in sites {
            let known = self.0.iter().position(|probe| probe.site.is_same_code(site));
            let index = known.unwrap_or_else(|| {
                self.0.push(Probe { site: site.clone(), purposes: Purposes::default() });
                self.0.len() - 1
            });
            give_purpose(&mut self.0[index].purposes);
        }
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn sites(&self) -> impl Iterator<Item = &CodeSite> {
        self.0.iter().map(|probe| &probe.site)
    }
}
