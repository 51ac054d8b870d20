//! Annotations as the HTML report embeds them: rows that are ready to draw.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;
use serde_json::{Value, json};

use super::notes::notes;
use super::text::{coarseness, inlined_text};
use crate::annotate::annotation::{Annotation, Columns, Shown};
use crate::annotate::counts::Counts;
use crate::annotate::sources::{Sources, Status};
use crate::engine::Recording;
use crate::flow::Watched;
use crate::profile::{Kind, Profile, Row};

/// These bound the page's size.
const MAX_FUNCTIONS: usize = 200;
const MAX_ROWS: usize = 30_000;

/// The functions that took most time, with their callees or without.
pub fn watched(profile: &Profile) -> Watched {
    let mut rows = profile.summary().rows;
    rows.retain(|row| row.function.kind == Kind::Function);
    let mut names = FxHashSet::default();
    for counts_callees in [false, true] {
        let cost = |row: &Row| if counts_callees { row.total } else { row.own };
        rows.sort_by_key(|row| Reverse((cost(row).time, cost(row).instructions)));
        names.extend(rows.iter().take(MAX_FUNCTIONS).map(|row| row.function.name.to_string()));
    }
    Watched::by_name(move |name| names.contains(name))
}

pub fn render(counts: &Counts, recording: &Recording, mut sources: Sources) -> Value {
    let (images, resolution) = (&recording.images, recording.timer_resolution());
    let mut functions = Vec::from_iter(counts.functions());
    functions.sort_by_cached_key(|&function| {
        Reverse((counts.time(function), counts.instructions(function)))
    });
    let (mut pages, mut room) = (Vec::new(), MAX_ROWS);
    for function in functions {
        let annotation = Annotation::new(counts, function, Shown::default(), images, &mut sources);
        let rows = rows(&annotation);
        let Some(left) = room.checked_sub(rows.len()) else { continue };
        room = left;
        let source = annotation.lines.first().map(|first| &first.line.file);
        let mut remarks = vec![coarseness(&annotation, resolution)];
        for file in sources
            .files()
            .filter(|file| annotation.lines.iter().any(|row| row.line.file == file.file))
        {
            remarks.extend(match file.status {
                Status::Differs => {
                    Some(format!("{} is not the file that was compiled.", file.file))
                }
                Status::Newer => Some(format!("{} is newer than the binary.", file.file)),
                Status::Missing if Some(&file.file) == source => Some(
                    "The page has source text only from the folders given with --source-dir."
                        .into(),
                ),
                _ => None,
            });
        }
        pages.push(json!({"name": annotation.name, "file": annotation.file, "source": source, "rows": rows, "remarks": remarks}));
    }
    pages.into()
}

fn rows(annotation: &Annotation) -> Vec<Value> {
    let row =
        |place: String, text: String, columns: &Columns, is_instruction| match columns.0.first() {
            Some(figures) => json!([
                place,
                text,
                notes(figures, is_instruction),
                figures.count,
                figures.times.parts()
            ]),
            None => json!([place, text]),
        };
    let lines = annotation.lines.iter().map(|it| match it.line.depth {
        0 => row(
            it.line.line.to_string(),
            it.line.text.clone().unwrap_or_default(),
            &it.columns,
            false,
        ),
        _ => row(String::new(), inlined_text(&it.line), &it.columns, false),
    });
    let run = annotation
        .instructions
        .iter()
        .filter(|it| it.columns.0[0].count > 0 || it.columns.0[0].times.total() > 0);
    lines.chain(run.map(|it| row(it.address.clone(), it.text.clone(), &it.columns, true))).collect()
}
