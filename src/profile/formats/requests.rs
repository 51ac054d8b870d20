//! Tasks and marked requests, as tables and as JSON: by name, and one by one.

use serde_json::{Value, json};

use super::table::aligned;
use crate::calls::{Histogram, Names};
use crate::engine::Stats;
use crate::requests::{Request, Summary};
use crate::text::{NameStyle, printable};
use crate::units::{duration, grouped, seconds};

fn percentiles(durations: &Histogram) -> [Option<u64>; 3] {
    [50, 99, 100].map(|percent| durations.percentile(percent))
}

/// A row for each name, and below it one for each place where they waited.
pub fn summary_table(summaries: &[Summary], names: &Names, style: NameStyle) -> String {
    let row = |durations: &Histogram, [total, waiting]: [String; 2], text: String| {
        let times = percentiles(durations).map(|time| time.map_or("-".into(), duration));
        let figures = [grouped(durations.count()), total, waiting].into_iter().chain(times);
        Vec::from_iter(figures.chain([printable(&text)]))
    };
    let headings =
        ["Count", "Total", "Waiting", "p50", "p99", "Max", "Task or request, and where it waited"];
    let mut lines = vec![vec![String::new()], headings.map(String::from).into()];
    for summary in summaries {
        let mut name = style.apply(&summary.first.name);
        name.extend(
            (summary.cut > 0).then(|| format!("  ({} more not whole)", grouped(summary.cut))),
        );
        name.extend(
            (summary.ends_inferred > 0)
                .then(|| format!("  ({} may be unfinished)", grouped(summary.ends_inferred))),
        );
        lines.push(row(&summary.durations, [summary.total, summary.waiting].map(duration), name));
        for it in &summary.awaits {
            let place = it.place.describe(|name| style.apply(&names.of(name)));
            lines.push(row(
                &it.durations,
                [String::new(), duration(it.total)],
                format!("  {place}"),
            ));
        }
    }
    if summaries.is_empty() { String::new() } else { aligned(&lines) }
}

pub fn summary_json(summary: &Summary, names: &Names) -> Value {
    let durations = |durations: &Histogram| {
        let [p50, p99, max] = percentiles(durations);
        json!({"count": durations.count(), "p50_ns": p50, "p99_ns": p99, "max_ns": max})
    };
    let awaits = summary.awaits.iter().map(|it| {
        let mut place = it.place.to_json(names);
        // One await may be reached from several callers.
        place.as_object_mut().map(|fields| fields.remove("stack"));
        json!({"place": place, "time_ns": it.total, "durations": durations(&it.durations)})
    });
    json!({
        "name": *summary.first.name,
        "kind": summary.first.noun(),
        "durations": durations(&summary.durations),
        "time_ns": summary.total,
        "waiting_ns": summary.waiting,
        "pieces": summary.pieces,
        "cut": summary.cut,
        "ends_inferred": summary.ends_inferred,
        "awaits": Vec::from_iter(awaits),
    })
}

/// A row for each of the first `top`.
pub fn list_table(list: &[Request], names: &Names, top: usize, style: NameStyle) -> String {
    let headings = ["Start", "Duration", "Waiting", "Pieces", "Id", "Name, and its longest wait"];
    let mut lines = vec![Vec::from(headings.map(String::from))];
    for request in list.iter().take(top) {
        let mut text = style.apply(&request.name);
        text.extend((!request.is_whole()).then_some(" (not whole)"));
        text.extend(request.may_be_unfinished().then_some(" (may be unfinished)"));
        let longest = request.waits().max_by_key(|(_, times)| times.end - times.start);
        text.extend(longest.map(|(place, times)| {
            let place = place.describe(|name| style.apply(&names.of(name)));
            format!(": {} {place}", duration(times.end - times.start))
        }));
        lines.push(vec![
            seconds(request.start()),
            duration(request.duration()),
            duration(request.waiting_time()),
            grouped(request.selected_pieces().count() as u64),
            request.spell_id(),
            printable(&text),
        ]);
    }
    let left_out = list.len().saturating_sub(top) as u64;
    lines.extend(
        (left_out > 0).then(|| vec![format!("... {} more; --top 0 shows all", grouped(left_out))]),
    );
    aligned(&lines)
}

pub fn list_json(list: &[Request], names: &Names, top: usize, stats: &Stats) -> String {
    let report = json!({
        "format": "ptrace-rs-requests",
        "version": 1,
        "requests": Vec::from_iter(list.iter().take(top).map(|request| request.to_json(names))),
        "omitted": list.len().saturating_sub(top),
        "ledger": stats.ledger,
        "warnings": stats.warnings,
    });
    format!("{report}\n")
}
