//! Coverage of lines, functions and branches, as `genhtml` reads it.

use std::collections::BTreeMap;

use crate::annotate::counts::Counts;
use crate::annotate::figures::{Branch, Meter};
use crate::annotate::line_tree::{LineNode, line_tree};
use crate::annotate::listing::Listing;
use crate::annotate::sources::Sources;
use crate::image::{ImageId, Images, Location};
use crate::text::printable;

#[derive(Default)]
struct Coverage {
    /// By symbol: the first line, and the entries.
    functions: BTreeMap<String, (u32, u64)>,
    lines: BTreeMap<u32, u64>,
    branches: BTreeMap<u32, Vec<Branch>>,
}

/// Empty if none of the binaries has line tables.
pub fn render(
    counts: &Counts,
    binaries: &[ImageId],
    images: &Images,
    sources: &mut Sources,
) -> String {
    let mut files: BTreeMap<String, (Location, Coverage)> = BTreeMap::new();
    for (function, symbol) in binaries.iter().flat_map(|&binary| images.symbols(binary)) {
        let Some(definition) = images.definition(function) else { continue };
        let listing = Listing::new(counts, function, images);
        let meter = Meter::new(&listing, images);
        let (_, file) = files.entry(definition.file).or_insert((function, Coverage::default()));
        file.functions.entry(symbol).or_insert((definition.line.max(1), 0)).1 += listing.entries(0);
        // Each copy of a line, in an inlined function or a template, adds to its count.
        let add = &mut |node: &LineNode| {
            let (_, file) =
                files.entry(node.line.file.clone()).or_insert((function, Coverage::default()));
            *file.lines.entry(node.line.line).or_default() += node.count(&meter, 0);
            file.branches.entry(node.line.line).or_default().extend(meter.branches(&node.own, 0));
        };
        line_tree(&listing, images).iter().for_each(|node| node.visit(add));
    }
    let record = |(file, (code, coverage)): (String, (Location, Coverage))| {
        let path = sources.file(&file, code).found_at.clone().unwrap_or(file);
        format!("TN:\nSF:{}\n{}end_of_record\n", printable(&path), coverage.render())
    };
    files.into_iter().map(record).collect()
}

impl Coverage {
    fn render(&self) -> String {
        let mut lines = Vec::new();
        let sums = |kind: &str, counts: &[u64]| {
            [
                format!("{kind}F:{}", counts.len()),
                format!("{kind}H:{}", counts.iter().filter(|&&count| count > 0).count()),
            ]
        };
        let functions = self
            .functions
            .iter()
            .map(|(symbol, &(line, entries))| (printable(symbol).replace(',', "_"), line, entries));
        lines.extend(functions.clone().map(|(name, line, _)| format!("FN:{line},{name}")));
        lines.extend(functions.clone().map(|(name, _, entries)| format!("FNDA:{entries},{name}")));
        lines.extend(sums("FN", &Vec::from_iter(functions.map(|(.., entries)| entries))));
        let mut outcomes = Vec::new();
        for (line, branches) in &self.branches {
            for (block, &Branch { count, taken }) in branches.iter().enumerate() {
                for (way, times) in [count.saturating_sub(taken), taken].into_iter().enumerate() {
                    let shown = if count == 0 { "-".into() } else { times.to_string() };
                    lines.push(format!("BRDA:{line},{block},{way},{shown}"));
                    outcomes.push(times);
                }
            }
        }
        lines.extend(sums("BR", &outcomes));
        lines.extend(self.lines.iter().map(|(line, count)| format!("DA:{line},{count}")));
        lines.extend(sums("L", &Vec::from_iter(self.lines.values().copied())));
        lines.join("\n") + "\n"
    }
}
