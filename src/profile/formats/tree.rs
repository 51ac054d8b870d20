//! The report as a tree of callees or of callers.

use std::cmp::Reverse;

use super::table::{aligned, amount, describe, share, title};
use crate::profile::{Metric, Profile, ROOT};
use crate::text::NameStyle;
use crate::units::grouped;

/// `cutoff` is the share of the whole below which a branch is left out.
pub fn render(
    profile: &Profile,
    weight: Metric,
    callers: bool,
    cutoff: f64,
    style: NameStyle,
) -> String {
    let whole = profile.total();
    let least = ((whole[weight] as f64 * cutoff) as u64).max(1);
    let tree = profile.shallow_tree();
    let tree = if callers { tree.inverted(|cost| cost[weight] >= least) } else { tree };
    let totals = tree.totals();

    let counts_calls = profile.measures(Metric::Calls);
    let headings = match callers {
        true => ["Self%", "Self", "Calls", "Function, and its callers"].to_vec(),
        false => ["Total%", "Total", "Self", "Calls", "Function, and its callees"].to_vec(),
    };
    let headings = headings.into_iter().filter(|&heading| counts_calls || heading != "Calls");
    let mut lines = vec![
        vec![describe(profile, whole)],
        vec![String::new()],
        headings.map(String::from).collect(),
    ];
    for (id, depth) in tree.preorder(|id| (Reverse(totals[id][weight]), tree.nodes[id].key)) {
        let (node, total) = (&tree.nodes[id], totals[id]);
        if total[weight] < least {
            continue;
        }
        let function = &profile.functions[node.key];
        let mut cells = vec![
            share(total[weight], totals[ROOT][weight]),
            amount(profile, weight, total[weight]),
        ];
        cells.extend((!callers).then(|| amount(profile, weight, node.own[weight])));
        cells.extend(
            counts_calls.then(|| grouped(if callers { total.calls } else { node.own.calls })),
        );
        cells.push("  ".repeat(depth) + &title(&style.apply(&function.name), &function.file));
        lines.push(cells);
    }
    aligned(&lines)
}
