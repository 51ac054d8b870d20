//! One page that needs no network: a flame graph, a table, histograms and annotated lines.

use serde_json::{Value, json};

use super::json::Report;
use crate::engine::Stats;
use crate::profile::{Profile, Section};

/// Narrower frames are left out, which bounds the page's size whatever the recording's.
const MAX_FRAMES: usize = 100_000;

/// `trust` is the line that sums up the `stats`. `lines` has the annotated functions.
pub fn render(
    profile: &Profile,
    whole: &Section,
    title: &str,
    (trust, stats): (&str, &Stats),
    lines: Option<Value>,
) -> Vec<u8> {
    let (tree, metric) = (profile.shallow_tree(), profile.main_metric());
    let totals = tree.totals();
    let mut weights: Vec<u64> = totals.iter().map(|total| total[metric]).collect();
    weights.sort_unstable_by(|one, other| other.cmp(one));
    let too_narrow = weights.get(MAX_FRAMES).copied().unwrap_or(0);
    let frames: Vec<_> = (tree.preorder(|id| tree.nodes[id].key).into_iter())
        .filter(|&(id, _)| totals[id][metric] > too_narrow)
        .map(|(id, depth)| [tree.nodes[id].key as u64, depth as u64, totals[id][metric]])
        .collect();
    let histograms: Vec<Vec<[u64; 2]>> = (whole.rows.iter())
        .map(|row| {
            row.durations.buckets().iter().map(|bucket| [bucket.longest, bucket.count]).collect()
        })
        .collect();
    let data = json!({
        "title": title,
        "trust": trust,
        "report": Report::new(profile, whole, &[]).with_ledger(stats),
        "names": profile.functions.iter().map(|function| &*function.name).collect::<Vec<_>>(),
        "frames": frames,
        "histograms": histograms,
        "lines": lines,
    });
    // With no `<`, a name cannot end the script element or open a comment in it.
    let data = data.to_string().replace('<', "\\u003c");
    include_str!("page/page.html")
        .replacen("/*STYLE*/", include_str!("page/page.css"), 1)
        .replacen("/*SCRIPT*/", include_str!("page/page.js"), 1)
        .replacen("/*DATA*/", &data, 1)
        .into_bytes()
}
