//! Chooses the executables and libraries that a profile for another tool is about.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::counts::Counts;
use crate::error::{Error, Result};
use crate::image::{ImageId, Images};

/// Whether a file name is that of the kernel, or of a language's own libraries.
pub fn is_runtime(file: &str) -> bool {
    const LIBRARIES: [&str; 15] = [
        "libc",
        "libm",
        "libmvec",
        "libdl",
        "librt",
        "libpthread",
        "libresolv",
        "libgcc_s",
        "libstdc++",
        "libc++",
        "libc++abi",
        "libunwind",
        "libatomic",
        "libstd",
        "ld",
    ];
    let stem = file.split(['.', '-']).next().unwrap_or_default();
    file == "kernel"
        || file.starts_with("[vdso")
        || (file.contains(".so") && LIBRARIES.contains(&stem))
}

/// Those that ran and have this name or path, or else all but the runtime's. Never empty, and the
/// one that ran most comes first.
pub fn choose_binaries(
    counts: &Counts,
    images: &Images,
    wanted: Option<&str>,
) -> Result<Vec<ImageId>> {
    let mut instructions: FxHashMap<ImageId, u64> = FxHashMap::default();
    for function in counts.functions().filter(|function| images.elf(function.image()).is_some()) {
        *instructions.entry(function.image()).or_default() += counts.instructions(function);
    }
    let mut ran = Vec::from_iter(instructions.keys().copied());
    ran.sort_by_key(|image| (Reverse(instructions[image]), image.0));
    let those = |is_chosen: &dyn Fn(ImageId) -> bool| {
        Some(Vec::from_iter(ran.iter().copied().filter(|&image| is_chosen(image))))
            .filter(|chosen| !chosen.is_empty())
    };
    let chosen = match wanted {
        None => those(&|image| !is_runtime(&images.file_name(image))),
        // The user's copy of it may well be in another folder.
        Some(wanted) => those(&|image| images.path(image) == wanted).or_else(|| {
            those(&|image| wanted.rsplit('/').next() == Some(&images.file_name(image)))
        }),
    };
    chosen.ok_or_else(|| {
        let names = Vec::from_iter(ran.iter().map(|&image| images.file_name(image))).join(", ");
        let remedy = if ran.is_empty() {
            "check the selection, and supply the code (--symfs, --buildid-dir)".into()
        } else {
            format!("give --binary one of {names}")
        };
        Error::Selection(format!(
            "no code of {} ran in the trace; {remedy}",
            wanted.unwrap_or("a program")
        ))
    })
}
