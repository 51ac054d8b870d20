//! Finds the code of a source line in DWARF line tables.

use std::collections::BTreeSet;
use std::path::Path;

use super::files::DebugFiles;
use super::sections::{self, Bytes};
use crate::image::ElfFile;

/// Ordered so that, among the errors from several files, the greatest is the most telling.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum LineError {
    #[error("there are no line tables\nBuild with -g and do not strip, or name a function.")]
    NoLineTables,
    #[error("no code comes from that file\nGive the end of its path, and build it with -g.")]
    UnknownFile,
    #[error("the debug information is damaged ({0})\nRebuild it, or name a function.")]
    Damaged(String),
    #[error("that line has no code of its own\nThe nearest that have some: {0}.")]
    NoCode(String),
}

impl From<gimli::Error> for LineError {
    fn from(error: gimli::Error) -> Self {
        Self::Damaged(error.to_string())
    }
}

/// The linked addresses, in order, at which statements on `line` begin. `file` is the end of a
/// path.
pub(crate) fn addresses_of_line(
    elf: &ElfFile,
    files: &DebugFiles,
    file: &Path,
    line: u64,
) -> Result<Vec<u64>, LineError> {
    let dwarf = files.dwarf(elf).map_err(LineError::Damaged)?;
    let file = file.strip_prefix(".").unwrap_or(file);

    let mut statements = BTreeSet::new();
    let mut has_tables = false;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        has_tables |= unit.line_program.is_some();
        collect_statements(unit.unit_ref(&dwarf), file, &mut statements)?;
    }

    let on_line = statements.range((line, 0)..=(line, u64::MAX));
    let addresses: Vec<_> = on_line.map(|&(_, address)| address).collect();
    let before = statements.range(..(line, 0)).next_back();
    let nearest = before.into_iter().chain(statements.range((line, 0)..).next());
    let nearest: Vec<_> = nearest.map(|(line, _)| line.to_string()).collect();
    match (addresses.is_empty(), nearest.is_empty(), has_tables) {
        (false, ..) => Ok(addresses),
        (true, false, _) => Err(LineError::NoCode(nearest.join(" and "))),
        (true, true, true) => Err(LineError::UnknownFile),
        (true, true, false) => Err(LineError::NoLineTables),
    }
}

/// Adds the line and address of each statement that a unit has from `file`.
fn collect_statements(
    unit: gimli::UnitRef<'_, Bytes>,
    file: &Path,
    statements: &mut BTreeSet<(u64, u64)>,
) -> gimli::Result<()> {
    let Some(program) = unit.line_program.clone() else {
        return Ok(());
    };
    let header = program.header();
    let mut wanted = Vec::new();
    // Files are numbered from 1 before DWARF 5, and from 0 since.
    for index in 0..=header.file_names().len() as u64 {
        let Some(entry) = header.file(index) else { continue };
        wanted.extend(sections::file_path(unit, header, entry)?.ends_with(file).then_some(index));
    }
    if wanted.is_empty() {
        return Ok(());
    }

    let mut rows = program.rows();
    let mut sequence_start = None;
    while let Some((_, row)) = rows.next_row()? {
        // The linker moves the rows of a function that it discarded to address 0.
        let is_linked = *sequence_start.get_or_insert(row.address()) != 0;
        if row.end_sequence() {
            sequence_start = None;
        } else if is_linked && row.is_stmt() && wanted.contains(&row.file_index()) {
            statements.extend(row.line().map(|line| (line.get(), row.address())));
        }
    }
    Ok(())
}
