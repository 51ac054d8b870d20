//! A comparison for a terminal, and for a pull request.

use super::findings::{Finding, Kind};
use crate::profile::formats::table::aligned;
use crate::profile::{Change, FunctionChange, Metric};
use crate::text::{NameStyle, printable};
use crate::units::{counted, duration, grouped};

const HEADINGS: [&str; 7] =
    ["Self before", "after", "change", "Total before", "after", "change", "Function"];

pub struct Summary<'a> {
    pub metric: Metric,
    pub total: Change,
    pub findings: &'a [Finding<'a>],
    pub rows: &'a [&'a FunctionChange<'a>],
    /// How many functions of libraries changed, and have no row.
    pub left_out: usize,
    pub style: NameStyle,
}

/// As a share of `base`; or once that is hard to read, as a factor.
pub fn percent(change: Change, base: u64) -> String {
    match change.growth() as f64 / base as f64 {
        _ if change.growth() == 0 => "+0.0%".into(),
        _ if base == 0 => "new".into(),
        share if share >= 9.0 && base == change.before => {
            format!("{}x", grouped((share + 1.0).round() as u64))
        }
        share if share >= 9.0 => format!("+{}x", grouped(share.round() as u64)),
        share => format!("{:+.1}%", share * 100.0),
    }
}

/// Markdown's span of code, which no name can end or leave.
fn code(text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let (fence, space) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", printable(text))
}

impl Summary<'_> {
    fn amount(&self, value: u64) -> String {
        if self.metric == Metric::Time { duration(value) } else { grouped(value) }
    }

    fn cells(&self, change: Change) -> [String; 3] {
        [self.amount(change.before), self.amount(change.after), percent(change, change.before)]
    }

    fn headline(&self) -> String {
        let [before, after, change] = self.cells(self.total);
        format!("{}: {before} before, {after} after, {change}", self.metric.name())
    }

    /// `quote` sets a file's name off.
    fn sentence(&self, finding: &Finding, quote: fn(&str) -> String) -> String {
        let [function, callee] = [finding.function, finding.callee.as_deref().unwrap_or_default()]
            .map(|name| code(&self.style.apply(name)));
        let at = finding
            .file
            .as_ref()
            .zip(finding.line)
            .map(|(file, line)| quote(&format!("{file}:{line}")));
        let at = |before: &str| at.as_ref().map_or(String::new(), |at| format!("{before}{at}"));
        let Change { before, after } = finding.calls.unwrap_or_default();
        let (times, probably) =
            (counted(after, "time"), if finding.guessed { "probably " } else { "" });
        let what = match finding.kind {
            Kind::NewCall => format!("now calls {callee}{}, {times}", at(" at ")),
            Kind::RemovedCall => format!("no longer calls {callee}{}", at(", as it did at ")),
            Kind::MoreCalls | Kind::FewerCalls => {
                let whose = match (finding.guessed, finding.before_is_of_all_callers) {
                    (true, _) => " in all",
                    (_, true) => " from all callers before",
                    _ => "",
                };
                let how = if finding.kind == Kind::MoreCalls { "more" } else { "less" };
                format!(
                    "now calls {callee} {how} often{}, {times} against {}{whose}",
                    at(" at "),
                    grouped(before)
                )
            }
            Kind::OwnCode => {
                let how = if finding.cost.growth() > 0 { "more" } else { "less" };
                format!("costs {how} in its own code{}", at(", whose busiest line is "))
            }
        };
        let cost = if finding.kind == Kind::OwnCode { "self" } else { "total" };
        let [before, after, change] = self.cells(finding.cost);
        format!("{function} {probably}{what}; {cost} {before} to {after}, {change}")
    }

    fn remarks(&self) -> impl Iterator<Item = String> {
        let guess = self.findings.iter().any(|finding| finding.guessed);
        let guess = guess.then(|| "A JSON report has no callers or lines. Give the later run as a recording to be sure.".into());
        let left_out = (self.left_out > 0).then(|| {
            format!(
                "Left out: {} in libraries; --top 0 shows all.",
                counted(self.left_out as u64, "function")
            )
        });
        left_out.into_iter().chain(guess)
    }

    fn row(&self, row: &FunctionChange, name: String) -> Vec<String> {
        [&self.cells(row.own)[..], &self.cells(row.total), &[name]].concat()
    }

    pub fn text(&self) -> String {
        let sentences =
            self.findings.iter().map(|finding| self.sentence(finding, printable) + "\n");
        let headings = (!self.rows.is_empty()).then(|| HEADINGS.map(String::from).to_vec());
        let table = headings.into_iter().chain(
            self.rows.iter().map(|row| self.row(row, printable(&self.style.apply(row.name)))),
        );
        let remarks = self.remarks().map(|remark| remark + "\n");
        paragraphs([
            self.headline() + "\n",
            sentences.collect(),
            aligned(&Vec::from_iter(table)),
            remarks.collect(),
        ])
    }

    /// `alerts` are what standard error says, since a pull request shows none of that.
    pub fn markdown(&self, alerts: &[String]) -> String {
        let alerts = alerts.iter().map(|alert| format!("> - {}\n", code(alert)));
        let sentences =
            self.findings.iter().map(|finding| format!("- {}\n", self.sentence(finding, code)));
        let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
        let head = (!self.rows.is_empty())
            .then(|| line(HEADINGS.map(String::from).to_vec()) + "|--:|--:|--:|--:|--:|--:|---|\n");
        let rows = self
            .rows
            .iter()
            .map(|row| line(self.row(row, code(&self.style.apply(row.name)).replace('|', "\\|"))));
        let remarks = self.remarks().map(|remark| remark + "\n");
        paragraphs([
            format!("**{}**\n", self.headline()),
            alerts.collect(),
            sentences.collect(),
            head.into_iter().chain(rows).collect(),
            remarks.collect(),
        ])
    }
}

fn paragraphs<const N: usize>(paragraphs: [String; N]) -> String {
    Vec::from_iter(paragraphs.into_iter().filter(|paragraph| !paragraph.is_empty())).join("\n")
}
