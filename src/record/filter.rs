//! Address filters, which make the hardware trace only some functions.

use std::ffi::CString;
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;
use std::str::FromStr;

use super::code_query::{CodeName, CodeQuery, split_binary};
use super::error::{LookupError, RecordError};
use super::kernel::RunningKernel;
use super::procfs::path_of_descriptor;
use super::symbols::{Search, TargetFile};
use super::sys::PAGE_SIZE;
use crate::units::split_names;

/// `FUNCTION`, `FIRST,LAST` or nothing, then `@BINARY`, which only the last form needs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct FilterQuery {
    functions: Vec<String>,
    binary: Option<PathBuf>,
}

impl FromStr for FilterQuery {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (names, binary) = split_binary(text)?;
        let is_whole_file = names.is_empty() && binary.is_some();
        let functions = if is_whole_file { Vec::new() } else { split_names(names) };
        let functions: Vec<String> = functions.into_iter().map(Into::into).collect();
        if functions.len() > 2 || functions.iter().any(String::is_empty) {
            return Err("write FUNCTION, FIRST,LAST or @FILE".to_owned());
        }
        Ok(Self { functions, binary })
    }
}

/// Offsets in a file, or kernel addresses.
pub(super) struct CodeRange {
    binary: Option<Rc<TargetFile>>,
    range: Range<u64>,
}

impl FilterQuery {
    /// A function that the program lacks is looked for in `kernel`.
    pub(super) fn resolve(
        &self,
        search: &Search,
        kernel: Option<&RunningKernel>,
    ) -> Result<Vec<CodeRange>, RecordError> {
        let no_range = |problem| LookupError::NoRange(self.functions.join(","), problem);
        let mut ranges = match (&self.functions[..], &self.binary) {
            ([], Some(name)) => whole_file(&search.named_binary(name)?),
            ([first, last], _) => {
                let ends = (self.find(first, search, kernel)?, self.find(last, search, kernel)?);
                let ([first], [last]) = (&ends.0[..], &ends.1[..]) else {
                    return Err(no_range("names more than two functions").into());
                };
                vec![first.through(last).ok_or_else(|| no_range("spans two files"))?]
            }
            (names, _) => self.find(&names.concat(), search, kernel)?,
        };
        if ranges.is_empty() || ranges.iter().any(|code| code.range.is_empty()) {
            return Err(no_range("has no size in the symbol table").into());
        }
        ranges.iter_mut().for_each(CodeRange::avoid_data_pages);
        if ranges.iter().any(|code| code.range.is_empty()) {
            return Err(RecordError::FilterInDataPage(self.functions.join(",")));
        }
        Ok(ranges)
    }

    fn find(
        &self,
        name: &str,
        search: &Search,
        kernel: Option<&RunningKernel>,
    ) -> Result<Vec<CodeRange>, RecordError> {
        let query =
            CodeQuery { name: CodeName::Function(name.to_owned()), binary: self.binary.clone() };
        let error = match search.find(&query) {
            Ok(sites) => {
                let ranges = sites.into_iter().map(|site| CodeRange {
                    binary: site.binary,
                    range: site.offset..site.offset.saturating_add(site.size),
                });
                return Ok(ranges.collect());
            }
            Err(error) => error,
        };
        let kernel = kernel.filter(|_| self.binary.is_none());
        let ranges = kernel.map(|kernel| kernel.functions(name)).transpose()?;
        let ranges = ranges.filter(|ranges| !ranges.is_empty()).ok_or(error)?;
        Ok(ranges.into_iter().map(|range| CodeRange { binary: None, range }).collect())
    }
}

fn whole_file(binary: &Rc<TargetFile>) -> Vec<CodeRange> {
    let code = binary.code.elf.segments().iter().filter(|segment| segment.is_code);
    let ranges = code.map(|segment| CodeRange {
        binary: Some(binary.clone()),
        range: segment.offset..segment.offset + (segment.addresses.end - segment.addresses.start),
    });
    ranges.collect()
}

impl CodeRange {
    /// Both ranges and all that lies between them, if they are in one file.
    fn through(&self, other: &Self) -> Option<Self> {
        let path = |code: &Self| code.binary.as_ref().map(|binary| binary.path.clone());
        let range = self.range.start.min(other.range.start)..self.range.end.max(other.range.end);
        (path(self) == path(other)).then(|| Self { binary: self.binary.clone(), range })
    }

    /// The kernel places a range by the first mapping that has its start, or ends right at it, even
    /// if that mapping is data. The range would then match nothing.
    fn avoid_data_pages(&mut self) {
        let segments = self.binary.iter().flat_map(|binary| binary.code.elf.segments());
        let earlier = segments.take_while(|segment| !segment.is_code);
        let end =
            earlier.map(|data| data.offset + (data.addresses.end - data.addresses.start)).max();
        let first_usable = end.map_or(0, |end| end.next_multiple_of(PAGE_SIZE as u64) + 1);
        self.range.start = self.range.start.max(first_usable);
    }

    pub fn file(&self) -> Option<Rc<TargetFile>> {
        self.binary.clone()
    }

    pub fn is_in_a_file(&self) -> bool {
        self.binary.is_some()
    }
}

/// The filter as the recording states it.
pub(super) fn describe(ranges: &[CodeRange]) -> String {
    spell(ranges, |binary| binary.path.clone())
}

/// The filter for the kernel, which could not parse a path with a space or find one in a container.
pub(super) fn for_kernel(ranges: &[CodeRange]) -> CString {
    CString::new(spell(ranges, |binary| path_of_descriptor(&binary.file))).unwrap_or_default()
}

fn spell(ranges: &[CodeRange], path_of: impl Fn(&TargetFile) -> PathBuf) -> String {
    let clause = |CodeRange { binary, range }: &CodeRange| {
        let file = binary.as_ref().map(|binary| format!("@{}", path_of(binary).display()));
        format!(
            "filter {:#x}/{:#x}{}",
            range.start,
            range.end - range.start,
            file.unwrap_or_default()
        )
    };
    ranges.iter().map(clause).collect::<Vec<_>>().join(",")
}
