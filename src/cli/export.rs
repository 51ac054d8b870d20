//! The formats of `report` that need exact counts.

use std::error::Error;
use std::path::PathBuf;

use super::outcome::say;
use super::progress::with_progress;
use crate::annotate::formats::{lcov, optimisers, page};
use crate::annotate::{Counts, Sources, Status, choose_binaries};
use crate::engine::{DEFAULT_CHUNK_SIZE, Decoder};
use crate::flow::Watched;
use crate::profile::Profile;
use crate::{DecodeOptions, Recording, Result, Stats};

#[derive(Clone, Copy)]
pub enum Tool {
    Lcov,
    LlvmProfgen,
    Bolt,
}

pub fn count(
    recording: &Recording,
    options: &DecodeOptions,
    watched: Watched,
) -> Result<(Counts, Stats)> {
    let options = DecodeOptions { inlines: false, ..options.clone() };
    with_progress("counting", |progress| {
        Counts::of(&Decoder::new(recording, &options, DEFAULT_CHUNK_SIZE, progress)?, watched)
    })
}

/// The annotated functions for the HTML page of `profile`.
pub fn page_lines(
    recording: &Recording,
    options: &DecodeOptions,
    profile: &Profile,
    source_folders: &[PathBuf],
) -> Result<serde_json::Value> {
    let (counts, _) = count(recording, options, page::watched(profile))?;
    Ok(page::render(&counts, recording, Sources::only_in(&recording.images, source_folders)))
}

pub fn export(
    recording: &Recording,
    options: &DecodeOptions,
    tool: Tool,
    binary: Option<&str>,
    source_folders: &[PathBuf],
) -> Result<(String, Stats), Box<dyn Error>> {
    let ((counts, mut stats), images) =
        (count(recording, options, Watched::All)?, &recording.images);
    let binaries = choose_binaries(&counts, images, binary)?;
    let render = match tool {
        Tool::LlvmProfgen => optimisers::llvm_profgen,
        Tool::Bolt => optimisers::bolt,
        Tool::Lcov => {
            let mut sources = Sources::anywhere(images, source_folders);
            let text = lcov::render(&counts, &binaries, images, &mut sources);
            if text.is_empty() {
                let name = images.file_name(binaries[0]);
                return Err(format!(
                    "{name} has no line tables; build it with -g, or supply its debug file"
                )
                .into());
            }
            let changed = sources.files().filter(|source| source.status == Status::Differs);
            let warnings = &mut stats.warnings;
            warnings.extend(changed.filter_map(|source| {
                Some(format!("{} is not the file that was compiled", source.found_at.as_ref()?))
            }));
            warnings.append(&mut sources.problems);
            return Ok((text, stats));
        }
    };
    if binaries.len() > 1 {
        say(format_args!(
            "this is the profile of {}, which ran most; --binary chooses another",
            images.path(binaries[0])
        ));
    }
    Ok((render(&counts, binaries[0], images), stats))
}
