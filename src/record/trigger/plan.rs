//! From the places that the user named to the breakpoints that serve them.

use std::time::Duration;

use super::call_ends;
use super::cost::HitCost;
use super::poll_log::Keeping;
use super::probes::{DEBUG_REGISTERS, Probes};
use crate::record::attrs::EventKind;
use crate::record::machine::Pmu;
use crate::record::symbols::{CodeSite, Search};
use crate::record::trigger_notice::{NoFreeze, TriggerNotice};
use crate::record::{
    CodeQuery, Observer, Options, PrivilegeLevels, RecordError, TargetChoice, TraceMode,
    TriggerSpan,
};
use crate::recording::format::aux_action;

/// Whether the kernel can stop and start the trace at a breakpoint, by `aux_action`.
pub(in crate::record) fn can_pause_trace(pmu: &Pmu) -> bool {
    let kind = EventKind::intel_pt(pmu.type_id, 0, PrivilegeLevels::User);
    kind.with_aux_action(aux_action::START_PAUSED).open_on_self(None).is_ok()
}

#[derive(Default)]
pub(in crate::record) struct TriggerPlan {
    /// The breakpoints that report to the recorder.
    pub(super) probes: Probes,
    /// Those that act on the trace: the ends of `--only-between`, or else the freeze at a hit. They
    /// are in the trace's group, which is off during a snapshot, so they take registers of their own.
    pub(super) gates: Probes,
    /// The entries of the functions of `--task`.
    pub(super) tasks: Probes,
    pub(super) keeping: Keeping,
    pub(super) freezes: bool,
    /// The recording goes on after a hit.
    pub(super) needs_thaw: bool,
    pub(super) limit: Duration,
    pub(super) cost: HitCost,
    pub(super) notices: Vec<TriggerNotice>,
}

/// The places to look up. The user's choice for a `?` is kept, in case the look-up is repeated.
pub(in crate::record) struct TriggerQueries<'a> {
    options: &'a Options,
    triggers: Vec<CodeQuery>,
    span: Option<TriggerSpan>,
    only_between: Option<TriggerSpan>,
    /// `None` if the freeze is of no use, or else what stands in its way.
    freeze: Option<Result<(), NoFreeze>>,
    cost: HitCost,
}

impl<'a> TriggerQueries<'a> {
    /// Comes before the recording's events are opened, since it tries some of its own.
    pub fn new(options: &'a Options, pmu: Option<&Pmu>) -> Self {
        let can_pause = || pmu.is_some_and(can_pause_trace);
        let wants_freeze = pmu.is_some()
            && !options.triggers.is_empty()
            && options.slow_calls.is_none()
            && options.after.is_zero()
            && options.mode == TraceMode::Snapshot
            && !options.is_mainly_samples();
        let has_ring_per_thread =
            options.per_thread || matches!(options.subject, TargetChoice::Threads(_));
        let freeze = wants_freeze.then(|| match () {
            () if options.cpus.is_some() => Err(NoFreeze::WholeCpus),
            () if !can_pause() => Err(NoFreeze::Unsupported),
            () if options.only_between.is_some() => Err(NoFreeze::OnlyBetween),
            () if !options.ends_at_first_hit() && !has_ring_per_thread => {
                Err(NoFreeze::SeveralSnapshots)
            }
            () => Ok(()),
        });
        let is_timed = options.span.is_some() || options.slow_calls.is_some();
        Self {
            options,
            triggers: options.triggers.clone(),
            span: options.span.clone().map(|(span, _)| span),
            only_between: options.only_between.clone().filter(|_| can_pause()),
            freeze,
            cost: is_timed.then(HitCost::measure).flatten().unwrap_or_default(),
        }
    }

    pub fn resolve(
        &mut self,
        search: &Search,
        observer: &mut dyn Observer,
    ) -> Result<TriggerPlan, RecordError> {
        let limit = self.options.slow_calls.or(self.options.span.as_ref().map(|&(_, limit)| limit));
        let mut plan = TriggerPlan {
            limit: limit.unwrap_or_default(),
            cost: self.cost,
            keeping: Keeping::of(self.options),
            ..TriggerPlan::default()
        };
        let TriggerPlan { probes, gates, tasks, notices, .. } = &mut plan;
        for query in &self.options.tasks {
            tasks.add(&search.find_polled(query)?, |_| {});
        }
        let mut find = |query: &mut CodeQuery| -> Result<Vec<CodeSite>, RecordError> {
            search.ask_if_needed(query, observer)?;
            if let Some(sites) = search.find_generated(query) {
                let (name, places) = (query.name.to_string(), search.list(&sites));
                notices.push(TriggerNotice::Generated { name, places });
                return Ok(sites);
            }
            let sites = search.find(query)?;
            if sites.len() > 1 && sites.iter().all(|site| site.is_in_same_file(&sites[0])) {
                let (name, places) = (query.name.to_string(), search.list(&sites));
                notices.push(TriggerNotice::Ambiguous { name, places });
            }
            Ok(sites)
        };
        for query in &mut self.triggers {
            probes.add(&find(query)?, |purposes| purposes.fires = true);
        }
        if let Some(TriggerSpan { start, stop }) = &mut self.span {
            probes.add(&find(start)?, |purposes| purposes.starts_span = true);
            probes.add(&find(stop)?, |purposes| purposes.stops_span = true);
        }
        if let Some(TriggerSpan { start, stop }) = &mut self.only_between {
            gates.add(&find(start)?, |purposes| purposes.resumes = true);
            gates.add(&find(stop)?, |purposes| purposes.pauses = true);
        } else if self.options.only_between.is_some() {
            notices.push(TriggerNotice::CannotPause);
        }
        if gates.0.iter().any(|gate| gate.purposes.pauses && gate.purposes.resumes) {
            return Err(RecordError::EmptyStretch);
        }
        if probes.count() + gates.count() + tasks.count() > DEBUG_REGISTERS {
            let places = search.list(probes.sites().chain(gates.sites()).chain(tasks.sites()));
            return Err(RecordError::TooManyBreakpoints(places));
        }
        if self.options.slow_calls.is_some() {
            let functions = Vec::from_iter(probes.sites().cloned());
            let room = DEBUG_REGISTERS - gates.count() - tasks.count();
            let (ends, notice) = call_ends::choose(&functions, room, search)?;
            *probes = ends;
            notices.extend(notice);
        }
        notices.extend(limit.and_then(|limit| self.cost.compared_to(limit)));
        let obstacle =
            self.freeze.and_then(|possible| possible.and_then(|()| plan.add_freeze()).err());
        plan.notices.extend(obstacle.map(TriggerNotice::NoFreeze));
        plan.needs_thaw = plan.freezes && !self.options.ends_at_first_hit();
        Ok(plan)
    }
}

impl TriggerPlan {
    fn add_freeze(&mut self) -> Result<(), NoFreeze> {
        let firing = Vec::from_iter(self.probes.0.iter().filter(|probe| probe.purposes.fires));
        if self.probes.count() + self.tasks.count() + firing.len() > DEBUG_REGISTERS {
            return Err(NoFreeze::NoFreeBreakpoints);
        }
        self.gates.add(firing.iter().map(|probe| &probe.site), |purposes| purposes.pauses = true);
        self.freezes = true;
        Ok(())
    }
}
