//! The report of waits, as tables and as JSON.

use serde::Serialize;

use super::table::{aligned, share};
use crate::engine::{Ledger, Stats};
use crate::profile::waiting::{Place, Row, Sum, WaitSummary, Waker, Who};
use crate::text::{NameStyle, printable};
use crate::units::{counted, duration, grouped};

/// Keeps the first `top` of each list.
pub fn to_json(mut summary: WaitSummary, stats: &Stats, top: usize) -> serde_json::Result<Vec<u8>> {
    #[derive(Serialize)]
    struct Report<'a> {
        format: &'static str,
        version: u32,
        #[serde(flatten)]
        summary: WaitSummary,
        ledger: &'a Ledger,
        warnings: &'a [String],
    }
    summary.places.truncate(top);
    summary.wakers.truncate(top);
    summary.threads.truncate(top);
    summary.cpu_users.truncate(top);
    let Stats { ledger, warnings, .. } = stats;
    let report = Report { format: "ptrace-rs-waits", version: 1, summary, ledger, warnings };
    Ok((serde_json::to_string_pretty(&report)? + "\n").into_bytes())
}

fn describe(who: &Who) -> String {
    let tid = who.tid.map_or(String::new(), |tid| format!(" {tid}"));
    let note = if who.party == "untraced" && !who.name.starts_with("untraced") {
        " (untraced)"
    } else {
        ""
    };
    format!("{}{tid}{note}", who.name)
}

fn describe_waker(waker: &Waker, style: NameStyle) -> String {
    let place =
        waker.function.as_ref().map_or(String::new(), |name| format!(" in {}", style.apply(name)));
    describe(&waker.who) + &place
}

/// With whoever ended most of the waiting there.
fn describe_place(Row { key, sum, wakers }: &Row<Place>, style: NameStyle) -> String {
    let mut text = key.kind.to_owned();
    text.extend(key.function.as_ref().map(|name| format!(" in {}", style.apply(name))));
    text.extend(key.thread.as_ref().map(|thread| format!(" on {}", describe(thread))));
    if let Some(first) = wakers.first() {
        let same = wakers.iter().filter(|row| row.key.who == first.key.who);
        let (time, likely) = same
            .fold((0, 0), |(time, likely), row| (time + row.sum.time(), likely + row.sum.likely));
        let doubt = if likely > 0 { "likely " } else { "" };
        text += &format!("; waker {doubt}{}", describe(&first.key.who));
        text.extend((time < sum.time()).then(|| format!(" ({})", share(time, sum.time()))));
    }
    text
}

fn table(
    lines: &mut Vec<Vec<String>>,
    headings: &[&str],
    rows: impl ExactSizeIterator<Item = Vec<String>>,
    top: usize,
) {
    let count = rows.len();
    if count > 0 {
        lines.push(vec![String::new()]);
        lines.push(headings.iter().map(|&heading| heading.into()).collect());
        lines.extend(rows.take(top));
    }
    if count > top {
        lines.push(vec![format!("... {} more; --top 0 shows all", grouped((count - top) as u64))]);
    }
}

pub fn render(summary: &WaitSummary, top: usize, style: NameStyle) -> String {
    let WaitSummary { total, places, wakers, cpu_users, .. } = summary;
    let cells = |sum: &Sum, [a, b]: [String; 2], text: String| {
        let (blocked, runnable) = (duration(sum.blocked_ns), duration(sum.runnable_ns));
        vec![
            share(sum.time(), total.time()),
            blocked,
            runnable,
            grouped(sum.waits),
            a,
            b,
            printable(&text),
        ]
    };
    let mut lines = vec![vec![format!(
        "{} off the CPU in {}: {} blocked, {} runnable",
        duration(total.time()),
        counted(total.waits, "wait"),
        duration(total.blocked_ns),
        duration(total.runnable_ns)
    )]];
    let rows = places.iter().map(|row| {
        let times = [row.sum.durations.percentile(50).unwrap_or(0), row.sum.max_ns];
        cells(&row.sum, times.map(duration), describe_place(row, style))
    });
    table(&mut lines, &["Share", "Blocked", "Runnable", "Waits", "p50", "Max", "Where"], rows, top);
    let rows = wakers.iter().map(|row| {
        cells(
            &row.sum,
            [row.sum.seen, row.sum.likely].map(grouped),
            describe_waker(&row.key, style),
        )
    });
    let headings = ["Share", "Blocked", "Runnable", "Waits", "Seen", "Likely", "Ended by"];
    table(&mut lines, &headings, rows, top);
    let mut users = Vec::new();
    let rows = cpu_users.iter().map(|user| {
        let time = user.time_ns;
        vec![share(time, total.runnable_ns), duration(time), printable(&describe(&user.who))]
    });
    table(&mut users, &["Share", "Runnable", "Who had the CPU"], rows, top);

    let notes = [
        (
            !summary.has_wakeup_events && total.blocked_ns > 0,
            "The recording has no wakeup events, so wakers are likely or unknown, and some runnable \
             time counts as blocked.\nRecord as root, or with perf's -e sched:sched_waking.\n",
        ),
        (
            summary.is_sampled && total.waits > 0,
            "A wait without a sample of its switch is placed in the frames that the samples around it \
             share.\nFor its whole stack, record with --events sched:sched_switch.\n",
        ),
    ];
    let notes: String =
        notes.iter().filter(|note| note.0).map(|note| format!("\n{}", note.1)).collect();
    aligned(&lines) + &aligned(&users) + &notes
}
