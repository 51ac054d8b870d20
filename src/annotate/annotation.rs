//! A function as every format shows it: rows of source lines, and rows of instructions.

use serde::Serialize;

use super::counts::Counts;
use super::figures::{Figures, Meter, Times};
use super::line_tree::{LineNode, line_tree, origin};
use super::listing::Listing;
use super::sources::Sources;
use crate::flow::Disassembler;
use crate::image::is_library_source;
use crate::image::{Images, Location, ScopeId, SourceLine};

/// A longer stretch of lines that have no code is left out.
const MAX_FILLER: u32 = 12;
/// An inlined line of a library gets a row of its own if it has this share of the function's time.
const NOTABLE: f64 = 0.01;

/// The figures for the whole, and then for each group of calls. Empty for a line with no code.
#[derive(Clone, Default)]
pub struct Columns(pub Vec<Figures>);

#[derive(Clone, Serialize)]
pub struct Line {
    pub file: String,
    pub line: u32,
    pub text: Option<String>,
    /// The inlined function that it is in, and how many of those lie around it.
    pub inlined: Option<String>,
    pub depth: usize,
}

#[derive(Serialize)]
pub struct LineRow {
    #[serde(flatten)]
    pub line: Line,
    #[serde(flatten)]
    pub columns: Columns,
}

#[derive(Serialize)]
pub struct InstructionRow {
    /// As text, since a kernel's addresses are too large for many readers of JSON.
    pub address: String,
    pub text: String,
    /// The function's own line, and then the lines inlined there.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source: Vec<Line>,
    #[serde(flatten)]
    pub columns: Columns,
}

#[derive(Serialize)]
pub struct Annotation {
    pub name: String,
    /// The executable or library.
    pub file: String,
    /// Its count is that of its entries.
    #[serde(flatten)]
    pub columns: Columns,
    pub instruction_count: u64,
    /// How many of those its own time was shared out by.
    pub timestamps: u64,
    pub lines: Vec<LineRow>,
    /// Empty if there are lines, unless they are asked for.
    pub instructions: Vec<InstructionRow>,
}

#[derive(Clone, Copy, Default)]
pub struct Shown {
    pub instructions: bool,
    /// Also the inlined lines that never ran, or that are a library's and took little time.
    pub all_inlined: bool,
}

impl Annotation {
    pub fn new(
        counts: &Counts,
        function: Location,
        shown: Shown,
        images: &Images,
        sources: &mut Sources,
    ) -> Self {
        let listing = Listing::new(counts, function, images);
        let (meter, all) =
            (Meter::new(&listing, images), Vec::from_iter(0..listing.instructions.len()));
        let whole = |column| Figures {
            count: listing.entries(column),
            times: meter.times(&all, column),
            ..Figures::default()
        };
        let columns = Columns((0..listing.columns).map(whole).collect());
        let totals = columns.0.iter().map(|figures| figures.times).collect();
        let mut rows = Rows { meter: &meter, sources, shown, totals, lines: Vec::new() };
        rows.add_function(&line_tree(&listing, images));
        let has_instructions = shown.instructions || rows.lines.is_empty();
        Self {
            name: images.function_name(function),
            file: images.file_name(function.image()),
            columns,
            instruction_count: counts.instructions(function),
            timestamps: listing
                .instructions
                .iter()
                .map(|instruction| instruction.columns[0].timestamps)
                .sum(),
            instructions: if has_instructions { rows.instructions() } else { Vec::new() },
            lines: rows.lines,
        }
    }

    pub fn times(&self) -> Times {
        self.columns.0[0].times
    }
}

struct Rows<'a, 's> {
    meter: &'a Meter<'a>,
    sources: &'a mut Sources<'s>,
    shown: Shown,
    /// The function's, by column.
    totals: Vec<Times>,
    lines: Vec<LineRow>,
}

impl Rows<'_, '_> {
    fn line(
        &mut self,
        scope: ScopeId,
        SourceLine { file, line }: SourceLine,
        depth: usize,
    ) -> Line {
        let inlined = (scope != ScopeId::NONE).then(|| self.meter.images.scopes.get(scope).name);
        let text = self.sources.line(&file, line, self.meter.listing.function);
        Line { file, line, text, inlined, depth }
    }

    fn add_function(&mut self, nodes: &[LineNode]) {
        let mut previous: Option<&SourceLine> = None;
        for node in nodes {
            let SourceLine { file, line } = &node.line;
            let same_file = previous.replace(&node.line).filter(|previous| previous.file == *file);
            let between = same_file.map(|previous| previous.line.saturating_add(1)..*line);
            for line in
                between.filter(|lines| lines.len() <= MAX_FILLER as usize).into_iter().flatten()
            {
                let line = self.line(ScopeId::NONE, SourceLine { file: file.clone(), line }, 0);
                self.lines.extend(
                    line.text.is_some().then_some(LineRow { line, columns: Columns::default() }),
                );
            }
            self.add(node, 0);
        }
    }

    fn add(&mut self, node: &LineNode, depth: usize) {
        let meter = self.meter;
        let below = self.shown_below(node);
        let is_below =
            |index: &usize| below.iter().any(|inner| inner.all.binary_search(index).is_ok());
        let here: Vec<usize> = node.all.iter().copied().filter(|index| !is_below(index)).collect();
        let figures = |column| Figures {
            count: node.count(meter, column),
            times: meter.times(&node.all, column),
            branches: meter.branches(&node.own, column),
            loops: meter.loops(&here, column),
            calls: meter.calls(&here, column),
        };
        let columns = Columns((0..meter.listing.columns).map(figures).collect());
        let line = self.line(node.scope, node.line.clone(), depth);
        self.lines.push(LineRow { line, columns });
        below.into_iter().for_each(|inner| self.add(inner, depth + 1));
    }

    /// The nearest lines below that get rows. A library's line that only passes control on has none.
    fn shown_below<'n>(&self, node: &'n LineNode) -> Vec<&'n LineNode> {
        let is_notable = |indices: &[usize]| {
            let mut totals = self.totals.iter().enumerate();
            totals.any(|(column, whole)| {
                self.meter.times(indices, column).total() as f64 > NOTABLE * whole.total() as f64
            })
        };
        let is_shown = |node: &LineNode| match is_library_source(&node.line.file) {
            _ if self.shown.all_inlined => true,
            true => is_notable(&node.own),
            false => node.count(self.meter, 0) > 0,
        };
        let nearest = |inner| if is_shown(inner) { vec![inner] } else { self.shown_below(inner) };
        node.inlined.iter().flat_map(nearest).collect()
    }

    fn instructions(&mut self) -> Vec<InstructionRow> {
        let (Meter { listing, images, .. }, mut disassembler) =
            (self.meter, Disassembler::default());
        let mut rows = Vec::new();
        for (index, instruction) in listing.instructions.iter().enumerate() {
            let (path, _) = origin(images, instruction.location, listing.function);
            let source = path
                .into_iter()
                .enumerate()
                .map(|(depth, (scope, line))| self.line(scope, line, depth))
                .collect();
            rows.push(InstructionRow {
                address: format!("{:#x}", instruction.address()),
                text: disassembler.text(&instruction.decoded),
                source,
                columns: Columns(
                    (0..listing.columns)
                        .map(|column| self.meter.figures(&[index], column))
                        .collect(),
                ),
            });
        }
        rows
    }
}

/// The whole's figures stand in the row itself, and those of the two groups under their names.
impl Serialize for Columns {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Named<'a> {
            #[serde(flatten)]
            whole: Option<&'a Figures>,
            #[serde(skip_serializing_if = "Option::is_none")]
            slow: Option<&'a Figures>,
            #[serde(skip_serializing_if = "Option::is_none")]
            usual: Option<&'a Figures>,
        }
        Named { whole: self.0.first(), slow: self.0.get(1), usual: self.0.get(2) }
            .serialize(serializer)
    }
}
