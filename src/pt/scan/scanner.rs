//! Chooses among the scans at run time. All of them give the same columns, and stop at the same byte.

use super::columns::{Columns, Totals};
#[cfg(target_arch = "x86_64")]
use super::{avx2::Avx2, avx512::Avx512, vector};

#[derive(Clone, Copy, Debug)]
pub enum Scanner {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
}

impl Scanner {
    /// Those that this CPU can run, slowest first.
    pub(in crate::pt) fn available() -> impl Iterator<Item = Self> {
        let all = [
            Some(Self::Scalar),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
        ];
        all.into_iter().flatten()
    }

    pub fn fastest() -> Self {
        Self::available().last().unwrap_or(Self::Scalar)
    }

    /// Scans from the start of `bytes` to the first packet that is not common or does not fit.
    pub(in crate::pt) fn scan(self, bytes: &[u8], columns: &mut Columns) {
        columns.totals = Totals::default();
        match self {
            Self::Scalar => {
                while columns.take_packet(bytes) {}
                columns.list_tips_and_mtcs();
            }
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(vectors) => vectors.run(
                #[inline(always)]
                || vector::scan(vectors, bytes, columns),
            ),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(vectors) => vectors.run(
                #[inline(always)]
                || vector::scan(vectors, bytes, columns),
            ),
        }
    }

    /// Compiles ordinary code for this scanner's instruction set, as far as `work` is inlined.
    #[inline(always)]
    pub(in crate::pt) fn run<T>(self, work: impl FnOnce() -> T) -> T {
        match self {
            Self::Scalar => work(),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(vectors) => vectors.run(work),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(vectors) => vectors.run(work),
        }
    }
}
