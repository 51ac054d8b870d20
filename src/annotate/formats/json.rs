//! `annotate --json`. Later releases may add fields, and must keep these.

use serde::Serialize;

use crate::annotate::annotation::Annotation;
use crate::annotate::driver::{Annotated, Split};
use crate::annotate::sources::SourceFile;
use crate::engine::Ledger;

#[derive(Serialize)]
struct Document<'a> {
    format: &'static str,
    version: u64,
    resolution_ns: Option<u64>,
    #[serde(flatten)]
    split: Option<Split>,
    functions: &'a [Annotation],
    sources: &'a [SourceFile],
    ledger: &'a Ledger,
    warnings: &'a [String],
}

pub fn render(annotated: &Annotated) -> serde_json::Result<String> {
    let document = Document {
        format: "ptrace-rs-annotation",
        version: 1,
        resolution_ns: annotated.resolution,
        split: annotated.split,
        functions: &annotated.functions,
        sources: &annotated.sources,
        ledger: &annotated.stats.ledger,
        warnings: &annotated.stats.warnings,
    };
    Ok(serde_json::to_string(&document)? + "\n")
}
