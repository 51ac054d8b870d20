//! Groups slow calls by their cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::call::Call;
use super::cause::Cause;
use super::chain::Chain;
use super::model::{Blamed, Group, Typical, excess};
use crate::calls::Names;

/// Takes the calls slowest first, and gives the groups with the largest excess first.
pub fn group<'a>(
    calls: impl Iterator<Item = (&'a Call, &'a Cause, &'a Chain)>,
    typical: Option<&Typical>,
    names: &Names,
) -> Vec<Group> {
    let mut groups = BTreeMap::new();
    for (call, cause, chain) in calls {
        // By text, since a function has another `Name` in each file and each place it is inlined.
        let function = cause.function.map(|name| names.of(name));
        let place = cause.awaited.as_ref().map(|it| it.describe(|name| names.of(name).to_string()));
        let group = groups.entry((cause.kind, function, place)).or_insert_with(|| Group {
            calls: 0,
            excess: 0,
            slowest: *call,
            cause: cause.clone(),
            blamed: Vec::new(),
        });
        group.calls += 1;
        group.excess = group.excess.saturating_add(excess(call, typical));
        let Some(holder) = chain.blamed().filter(|_| cause.kind.is_wait()) else { continue };
        match group.blamed.iter_mut().find(|blamed| blamed.holder.name == holder.name) {
            Some(blamed) => {
                blamed.calls += 1;
                blamed.holder.evidence = blamed.holder.evidence.max(holder.evidence);
            }
            None => group.blamed.push(Blamed { holder: holder.clone(), calls: 1 }),
        }
    }
    let mut groups = Vec::from_iter(groups.into_values());
    groups.iter_mut().for_each(|group| group.blamed.sort_by_key(|blamed| Reverse(blamed.calls)));
    groups.sort_by_key(|group| Reverse(group.excess));
    groups
}
