//! Makes each task one call of its function, in the place of its polls.

use std::collections::BTreeMap;

use super::functions::{FunctionId, Functions};
use super::model::Profile;
use crate::calls::{Histogram, Track};
use crate::requests::Request;

/// By thread, a task counts for the thread of its first poll. Its time stays that of its polls.
pub fn count_tasks(
    profile: &mut Profile,
    list: &[Request],
    functions: &Functions,
    by_thread: bool,
) {
    let (_, places) = functions.sorted();
    let mut rows = BTreeMap::<(Option<FunctionId>, FunctionId), (u64, Histogram)>::new();
    for task in list {
        let (Some(function), Track::Thread(thread)) = (task.function, task.pieces[0].track) else {
            continue;
        };
        let place = |id: FunctionId| places.get(id).copied();
        let thread = by_thread.then(|| place(functions.id_of_thread(thread))).flatten();
        let Some(function) = place(functions.id_of(function)) else { continue };
        let (calls, durations) = rows.entry((thread, function)).or_default();
        *calls += u64::from(!task.began_earlier);
        if task.is_whole() {
            durations.record_in_pieces(task.duration());
        }
    }
    let is_task = |function: FunctionId| rows.keys().any(|key| key.1 == function);
    for (key, costs) in profile.costs.iter_mut().filter(|(key, _)| is_task(key.1)) {
        let (calls, durations) = rows.get(key).cloned().unwrap_or_default();
        costs.total.calls = (costs.total.calls + calls).saturating_sub(costs.own.calls);
        costs.own.calls = calls;
        profile.durations.insert(*key, durations);
    }
}
