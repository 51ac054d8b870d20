//! The report as a table of functions.

use crate::profile::{Cost, Kind, Metric, Profile, Row, Section};
use crate::text::{NameStyle, printable};
use crate::units::{duration, grouped};

const TRACE_HEADINGS: &[&str] =
    &["Self%", "Self", "Total%", "Total", "Calls", "Instructions", "p50", "p99", "Max"];
const SAMPLE_HEADINGS: &[&str] = &["Self%", "Self", "Total%", "Total"];

pub fn share(part: u64, whole: u64) -> String {
    format!("{:.1}%", part as f64 * 100.0 / whole.max(1) as f64)
}

/// A function as the last column shows it.
pub fn title(name: &str, file: &str) -> String {
    printable(&if file.is_empty() { name.into() } else { format!("{name}  ({file})") })
}

/// Lines of cells, all right-aligned but the last. A line of one cell stands apart from the columns.
pub fn aligned(lines: &[Vec<String>]) -> String {
    let mut widths = vec![0; lines.iter().map(Vec::len).max().unwrap_or(0)];
    for (_, cells) in lines.iter().filter_map(|line| line.split_last()) {
        widths.iter_mut().zip(cells).for_each(|(width, cell)| *width = cell.len().max(*width));
    }
    let mut text = String::new();
    for (last, cells) in lines.iter().filter_map(|line| line.split_last()) {
        text.extend(cells.iter().zip(&widths).map(|(cell, &width)| format!("{cell:>width$}  ")));
        text.extend([last, "\n"]);
    }
    text
}

pub fn amount(profile: &Profile, metric: Metric, value: u64) -> String {
    match profile.resolution {
        _ if metric != Metric::Time => grouped(value),
        None if !profile.is_sampled => "-".into(),
        Some(step) if value < step => format!("<{}", duration(step)),
        _ => duration(value),
    }
}

pub fn describe(profile: &Profile, cost: Cost) -> String {
    match &profile.event {
        Some(event) => format!("{} {}, sampled", grouped(cost.events), printable(event)),
        None if profile.is_sampled => {
            format!(
                "{} sampled: times are estimates, and calls are not counted",
                duration(cost.time)
            )
        }
        None => format!(
            "{} traced, {} calls, {} instructions",
            duration(cost.time),
            grouped(cost.calls),
            grouped(cost.instructions)
        ),
    }
}

pub fn render(profile: &Profile, sections: &[Section], style: NameStyle) -> String {
    let (metric, whole) = (profile.main_metric(), profile.total());
    let headings = if profile.is_sampled { SAMPLE_HEADINGS } else { TRACE_HEADINGS };
    let mut lines = vec![vec![describe(profile, whole)]];
    for section in sections {
        lines.push(vec![String::new()]);
        if !section.name.is_empty() {
            let share = share(section.cost[metric], whole[metric]);
            let cost = describe(profile, section.cost);
            lines.push(vec![format!("{}: {share}, {cost}", printable(section.name))]);
        }
        lines.push(headings.iter().chain(&["Function"]).map(|&heading| heading.into()).collect());
        lines.extend(section.rows.iter().map(|row| cells(profile, row, whole[metric], style)));
        if section.omitted > 0 {
            lines.push(vec![format!(
                "... {} more; --top 0 shows all",
                grouped(section.omitted as u64)
            )]);
        }
    }
    let has_mark = |mark: char| {
        let mut figures = lines.iter().flat_map(|line| &line[..line.len() - 1]);
        figures.any(|cell| cell.starts_with(mark))
    };
    let legend = [
        (
            '<',
            "<: shorter than a step of the trace's timer; a recording with cycle timing resolves it\n",
        ),
        ('(', "( ): times that it happened, which are no calls\n"),
    ];
    let legend: String =
        legend.iter().filter(|(mark, _)| has_mark(*mark)).map(|(_, text)| *text).collect();
    aligned(&lines) + if legend.is_empty() { "" } else { "\n" } + &legend
}

fn cells(profile: &Profile, row: &Row, whole: u64, style: NameStyle) -> Vec<String> {
    let metric = profile.main_metric();
    let time = |time| amount(profile, Metric::Time, time);
    let mut cells = Vec::new();
    for value in [row.own[metric], row.total[metric]] {
        cells.push(share(value, whole));
        cells.push(amount(profile, metric, value));
    }
    if !profile.is_sampled {
        cells.push(match (row.function.kind, row.durations.count()) {
            (Kind::Function, _) => grouped(row.own.calls),
            (_, 0) => "-".into(),
            (_, count) => format!("({})", grouped(count)),
        });
        cells.push(grouped(row.own.instructions));
        cells.extend(
            [50, 99, 100].map(|percent| row.durations.percentile(percent).map_or("-".into(), time)),
        );
    }
    cells.push(title(&style.apply(&row.function.name), &row.function.file));
    cells
}
