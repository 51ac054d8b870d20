//! Annotations for a terminal.

use super::notes::{average, notes};
use crate::annotate::annotation::{Annotation, Columns, Line};
use crate::annotate::driver::{Annotated, Calls, Split};
use crate::annotate::sources::Status;
use crate::image::is_library_source;
use crate::profile::formats::table::{aligned, share, title};
use crate::text::printable;
use crate::units::{counted, duration, grouped};

const TIME_HEADINGS: [&str; 5] = ["Self", "Callees", "Kernel", "Off-CPU", "Untraced"];
/// Notes line up after the longest row that is no wider.
const MAX_WIDTH: usize = 64;

/// One set of cells: the whole's, or a group's for each of its calls.
struct Side {
    column: usize,
    name: &'static str,
    calls: u64,
    total: u64,
    /// Which parts of the time it has any of.
    parts: Vec<usize>,
}

impl Side {
    fn headings(&self) -> Vec<String> {
        let count =
            if self.name.is_empty() { "Count".into() } else { format!("{}: count", self.name) };
        let times = self.parts.iter().map(|&part| TIME_HEADINGS[part]);
        let share = (!self.parts.is_empty()).then_some("Time%");
        [count].into_iter().chain(share.into_iter().chain(times).map(String::from)).collect()
    }

    fn cells(&self, columns: &Columns) -> Vec<String> {
        let Some(figures) = columns.0.get(self.column) else {
            return vec![String::new(); self.headings().len()];
        };
        let time = |sum: u64| match sum {
            0 => String::new(),
            _ if sum < self.calls => "<1 ns".into(),
            _ => duration(sum.saturating_add(self.calls / 2) / self.calls),
        };
        let total = figures.times.total();
        let share = (!self.parts.is_empty())
            .then(|| if total == 0 { String::new() } else { share(total, self.total) });
        let times = self.parts.iter().map(|&part| time(figures.times.parts()[part]));
        [average(figures.count, self.calls)].into_iter().chain(share).chain(times).collect()
    }
}

struct Table {
    sides: Vec<Side>,
    /// Each row's cells, its text and its notes.
    rows: Vec<(Vec<String>, String, String)>,
}

impl Table {
    fn new(function: &Annotation, annotated: &Annotated) -> Self {
        let sides = match annotated.split {
            None => vec![(0, "", 1)],
            Some(Split { slow, usual, .. }) => {
                vec![(1, "Slow", slow.calls), (2, "Usual", usual.calls)]
            }
        };
        let side = |(column, name, calls): (usize, _, _)| {
            let times = function.columns.0[column].times;
            let is_shown = |&part: &usize| {
                annotated.resolution.is_some() && (part == 0 || times.parts()[part] > 0)
            };
            Side {
                column,
                name,
                calls,
                total: times.total(),
                parts: (0..TIME_HEADINGS.len()).filter(is_shown).collect(),
            }
        };
        Self {
            sides: sides.into_iter().filter(|&(.., calls)| calls > 0).map(side).collect(),
            rows: Vec::new(),
        }
    }

    fn add_headings(&mut self, place: &str, text: &str) {
        let cells = self.sides.iter().flat_map(Side::headings).chain([place.into()]).collect();
        self.rows.push((cells, text.into(), String::new()));
    }

    fn add(&mut self, columns: &Columns, place: String, text: String, is_instruction: bool) {
        let cells = self.sides.iter().flat_map(|side| side.cells(columns)).chain([place]).collect();
        let of_side =
            |side: &Side| Some((side.name, notes(columns.0.get(side.column)?, is_instruction)));
        let mut notes: Vec<_> = self.sides.iter().filter_map(of_side).collect();
        notes.dedup_by(|later, earlier| later.1 == earlier.1);
        let is_shared = notes.len() == 1;
        let named = |(name, notes): (&str, _)| {
            if is_shared { notes } else { format!("{}: {notes}", name.to_lowercase()) }
        };
        let notes =
            Vec::from_iter(notes.into_iter().filter(|(_, notes)| !notes.is_empty()).map(named));
        self.rows.push((cells, text, notes.join(" | ")));
    }

    fn add_lines(&mut self, function: &Annotation) {
        let mut previous: Option<&Line> = None;
        for row in &function.lines {
            let line = &row.line;
            if line.depth > 0 {
                self.add(&row.columns, String::new(), inlined_text(line), false);
                continue;
            }
            match previous.replace(line) {
                Some(previous) if previous.file == line.file => {
                    if line.text.is_some() && line.line - 1 > previous.line {
                        self.add(&Columns::default(), "...".into(), String::new(), false);
                    }
                }
                _ => self.add_headings("Line", &line.file),
            }
            self.add(
                &row.columns,
                line.line.to_string(),
                line.text.clone().unwrap_or_default(),
                false,
            );
        }
    }

    fn add_instructions(&mut self, function: &Annotation) {
        self.add_headings("Address", "Instruction");
        let mut previous: &[Line] = &[];
        for row in function.instructions.iter() {
            let is_same =
                |(old, new): &(&Line, &Line)| (old.line, &old.file) == (new.line, &new.file);
            let shared = previous.iter().zip(&row.source).take_while(is_same).count();
            let is_back_out = shared == row.source.len() && shared < previous.len();
            let new = &row.source[if is_back_out { shared.saturating_sub(1) } else { shared }..];
            // Of a library's layers, the innermost says most.
            let is_shown = |line: &&Line| {
                line.depth == 0
                    || line.depth + 1 == row.source.len()
                    || !is_library_source(&line.file)
            };
            for line in new.iter().filter(is_shown) {
                let text = if line.depth > 0 { inlined_text(line) } else { located_text(line) };
                self.add(&Columns::default(), String::new(), text, false);
            }
            previous = if row.source.is_empty() { previous } else { &row.source };
            let indent = if function.lines.is_empty() { "" } else { "    " };
            self.add(&row.columns, row.address.clone(), format!("{indent}{}", row.text), true);
        }
    }

    fn render(self) -> String {
        let widths = self.rows.iter().map(|(_, text, _)| text.chars().count());
        let width = widths.filter(|&width| width <= MAX_WIDTH).max().unwrap_or(0);
        let line = |(mut cells, text, notes): (Vec<String>, String, String)| {
            cells.push(printable(&if notes.is_empty() {
                text
            } else {
                format!("{text:width$}  \u{ab} {notes}")
            }));
            cells
        };
        aligned(&Vec::from_iter(self.rows.into_iter().map(line)))
            .lines()
            .flat_map(|line| [line.trim_end(), "\n"])
            .collect()
    }
}

fn located_text(line: &Line) -> String {
    let name = line.file.rsplit('/').next().unwrap_or_default();
    format!("{name}:{}  {}", line.line, line.text.as_deref().unwrap_or_default().trim_start())
}

/// The function's name stands in for a source that is missing.
pub fn inlined_text(line: &Line) -> String {
    let name = line.inlined.as_deref().filter(|_| line.text.is_none()).unwrap_or_default();
    format!("{}\u{21b3} {}{name}", "  ".repeat(line.depth.min(8) + 1), located_text(line))
}

fn heading(function: &Annotation, annotated: &Annotated) -> String {
    let (whole, name) = (&function.columns.0[0], title(&function.name, &function.file));
    let counts = format!(
        "{}, {}",
        counted(whole.count, "call"),
        counted(function.instruction_count, "instruction")
    );
    match annotated.resolution {
        None => format!("{name}: {counts}\n"),
        Some(_) => format!(
            "{name}: {counts}, {} self, {} total\n",
            duration(whole.times.self_ns),
            duration(whole.times.total())
        ),
    }
}

fn describe_split(Split { slower_than_ns, slow, usual }: Split) -> String {
    let describe = |Calls { calls, time_ns }| match calls {
        0 => "no call".into(),
        _ => format!("{} of {} on average", counted(calls, "call"), duration(time_ns / calls)),
    };
    format!(
        "Slow, over {}: {}. Usual: {}. Figures are per call.\n\n",
        duration(slower_than_ns),
        describe(slow),
        describe(usual)
    )
}

/// How far a function's times can be trusted.
pub fn coarseness(function: &Annotation, resolution: Option<u64>) -> String {
    let Some(step) = resolution else { return "The trace has no timestamps.".into() };
    let timer = if step > 1 {
        format!(" The timer's step is {}; cycle timing is finer.", duration(step))
    } else {
        String::new()
    };
    match function.instruction_count.checked_div(function.timestamps) {
        None => format!("No timestamp fell in its own code.{timer}"),
        Some(instructions) => format!(
            "A timestamp came every {} instructions ({}) on average, and those share its time equally.{timer}",
            grouped(instructions.max(1)),
            duration(function.times().self_ns / function.timestamps)
        ),
    }
}

pub fn render(annotated: &Annotated, query: &str) -> String {
    let mut text = annotated.split.map_or(String::new(), describe_split);
    if annotated.is_inlined {
        text += &format!(
            "{} ran only as inlined code, so here is what it was inlined into.\n\n",
            printable(query)
        );
    }
    for (index, function) in annotated.functions.iter().enumerate() {
        let mut table = Table::new(function, annotated);
        match function.instructions.is_empty() {
            true => table.add_lines(function),
            false => table.add_instructions(function),
        }
        let (gap, footer) =
            (if index == 0 { "" } else { "\n" }, coarseness(function, annotated.resolution));
        text += &format!("{gap}{}\n{}\n{footer}\n", heading(function, annotated), table.render());
        if function.lines.is_empty() {
            text += &format!(
                "{} has no lines for it; build with -g, or supply its debug file.\n",
                printable(&function.file)
            );
        }
    }
    let is_outermost = |file: &str| {
        let mut rows = annotated.functions.iter().flat_map(|function| &function.lines);
        rows.any(|row| row.line.depth == 0 && row.line.file == file)
    };
    for source in &annotated.sources {
        let found_at = printable(source.found_at.as_deref().unwrap_or(&source.file));
        match source.status {
            Status::Differs => text.insert_str(0, &format!("WARNING: {found_at} is not the file that was compiled, so its text may not fit the figures.\n\n")),
            Status::Newer if !is_library_source(&source.file) => {
                text += &format!("{found_at} is newer than the binary, and has no checksum to show that it is the same.\n");
            }
            Status::Missing if !is_library_source(&source.file) || is_outermost(&source.file) => {
                text += &format!("{found_at} was not found; give --source-dir, or set DEBUGINFOD_URLS.\n");
            }
            _ => {}
        }
    }
    text
}
