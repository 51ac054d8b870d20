//! What is wrong with an image, and what the user can do about it.

use super::images::{Contents, Image, Images};
use super::location::ImageId;
use super::search::Missing;

impl Images {
    /// Why the packets cannot have come from the code of `image`, as far as that can be told.
    pub fn explain_mismatch(&self, image: ImageId) -> String {
        let advice = match self.image(image) {
            Image::Kernel | Image::Generated(_) => self.kernel.explain_mismatch(),
            Image::Jit => {
                "it was probably rewritten after it was saved; have the JIT write a jitdump"
            }
            _ if self.is_raw => "check the file and the address that --image was given",
            Image::File(file) if file.recorded.build_id.is_some() => {
                "it has the recorded build id, so it was probably changed in memory, as by a debugger, \
                 a uprobe or a hot patch"
            }
            _ => "if that is not the file that ran, pass --symfs DIR with the right one",
        };
        format!("the trace does not match the code of {}; {advice}", self.path(image))
    }

    /// Why the trace ran into code of `image` that could not be read, and what to do about it.
    pub fn explain_missing(&self, image: ImageId) -> String {
        let for_jit = match self.is_self_contained {
            true => {
                "it was gone before the recorder could copy it; have the JIT write a jitdump or a perf map while it runs"
            }
            false => {
                "have the JIT write a jitdump, or record with `ptrace-rs record`, which saves such memory"
            }
        };
        match self.image(image) {
            Image::Kernel | Image::Generated(_) => self.kernel.explain_missing(),
            Image::Jit => {
                let for_jit = match self.is_self_contained {
                    true => {
                        "it was freed before the recorder could copy it; have the JIT write a jitdump, or take the snapshot before the program ends"
                    }
                    false => for_jit,
                };
                format!("JIT code ran that the recording has no bytes for; {for_jit}")
            }
            Image::Unmapped if self.is_raw => {
                "code ran outside every image; add --image FILE@ADDRESS".into()
            }
            Image::Unmapped => {
                "code ran at an address that the recording has no mapping for".into()
            }
            Image::File(file) => match self.contents(file) {
                Contents::Missing(Missing::NoFile) => {
                    format!("code ran from {}, which is not a file; {for_jit}", self.path(image))
                }
                Contents::Missing(missing) => missing.explain(&file.recorded),
                _ => format!(
                    "{} is shorter than the file that ran; pass --symfs DIR with the right one",
                    self.path(image)
                ),
            },
        }
    }

    /// Why samples in `image` have no names, and what to do about it. `None` if it has names.
    pub fn explain_nameless(&self, image: ImageId) -> Option<String> {
        match self.image(image) {
            Image::Kernel => self.kernel.explain_nameless(),
            Image::File(file) if file.is_anonymous => Some(format!(
                "code ran from {}, which is not a file; have the JIT write a perf map or a jitdump",
                self.path(image)
            )),
            Image::File(file) => match self.contents(file) {
                Contents::Missing(Missing::NoFile) | Contents::Elf(_) | Contents::Plain(..) => None,
                Contents::Missing(missing) => Some(missing.explain(&file.recorded)),
            },
            _ => None,
        }
    }

    /// What was wrong with the code and the debug information that have been used so far.
    pub fn warnings(&self) -> Vec<String> {
        let binaries = || {
            self.files.iter().filter_map(|file| match file.contents.get()? {
                Contents::Elf(binary) => Some((file.recorded.path.display(), binary)),
                _ => None,
            })
        };
        let mut warnings: Vec<String> = self.kernel.warnings();
        warnings.extend(binaries().filter(|(_, binary)| binary.elf.is_cut_short()).map(|(path, _)| {
            format!(
                "{path} is cut short, so its functions may lack their names, their bounds or their code; \
                 copy it again, or pass --symfs DIR with the whole file"
            )
        }));
        warnings.extend(binaries().filter_map(|(path, binary)| {
            Some(format!(
                "{path}: going on without some of its debug information: {}",
                binary.debug_problem()?
            ))
        }));
        if binaries().filter_map(|(_, binary)| binary.had_debug_info()).max() == Some(false) {
            warnings.push("no debug information was found, so there are no lines or inlined functions; build with -g, install debug packages, or set DEBUGINFOD_URLS".into());
        }
        warnings
    }
}
