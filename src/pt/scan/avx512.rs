//! The scan's vector operations in AVX-512, with VBMI2's byte compress.

use std::arch::x86_64::*;

use super::columns::{part, part_mut};
use super::vector::{Pairs, Vectors, WIDTH};

const COUNTING: [u8; WIDTH] = {
    let (mut all, mut index) = ([0; WIDTH], 0);
    while index < WIDTH {
        all[index] = index as u8;
        index += 1;
    }
    all
};

#[derive(Clone, Copy, Debug)]
pub struct Avx512(());

impl Avx512 {
    pub fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512vl")
            && is_x86_feature_detected!("avx512vbmi2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        has_all.then_some(Self(()))
    }

    /// Runs `work`, which may use the features as far as it is inlined.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx512bw,avx512vl,avx512vbmi2,bmi1,bmi2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `detect` has found these features.
        unsafe { run(work) }
    }

    /// Each byte in a word of its own.
    #[inline(always)]
    fn widen(self, bytes: &[u8; 32]) -> __m512i {
        // SAFETY: the CPU has the features, and the load is as long as the array.
        unsafe { _mm512_cvtepu8_epi16(_mm256_loadu_si256(bytes.as_ptr().cast())) }
    }

    #[inline(always)]
    fn store(self, words: __m512i, to: &mut [u16; 32]) {
        // SAFETY: the CPU has the features, and the store is as long as the array.
        unsafe { _mm512_storeu_si512(to.as_mut_ptr().cast(), words) }
    }

    /// Joins running sums over `RUN` words each, two by two.
    #[inline(always)]
    fn join_runs<const RUN: i16>(self, sums: __m512i, second_runs: u32) -> __m512i {
        // SAFETY: the CPU has the features.
        unsafe {
            let words = self.widen(part(&COUNTING, 0));
            let pair_starts = _mm512_and_si512(words, _mm512_set1_epi16(-2 * RUN));
            let first_run_ends = _mm512_or_si512(pair_starts, _mm512_set1_epi16(RUN - 1));
            let totals = _mm512_permutexvar_epi16(first_run_ends, sums);
            _mm512_mask_adds_epu16(sums, second_runs, sums, totals)
        }
    }
}

impl Vectors for Avx512 {
    #[inline(always)]
    fn equal(self, bytes: &[u8; WIDTH], value: u8) -> u64 {
        // SAFETY: the CPU has the features, and the load is as long as the array.
        unsafe {
            let bytes = _mm512_loadu_si512(bytes.as_ptr().cast());
            _mm512_cmpeq_epi8_mask(bytes, _mm512_set1_epi8(value as i8))
        }
    }

    #[inline(always)]
    fn with_bit(self, bytes: &[u8; WIDTH], bit: u8) -> u64 {
        // SAFETY: the CPU has the features, and the load is as long as the array.
        unsafe {
            let bytes = _mm512_loadu_si512(bytes.as_ptr().cast());
            _mm512_test_epi8_mask(bytes, _mm512_set1_epi8(1 << bit))
        }
    }

    #[inline(always)]
    fn sum_cycles(self, bytes: Pairs, cycs: u64, before: u16, sums: &mut [u16; WIDTH]) {
        // SAFETY: the CPU has the features.
        unsafe {
            let mut before = _mm512_set1_epi16(before as i16);
            for start in [0, 32] {
                let first = self.widen(part(bytes[0], start));
                let second = self.widen(part(bytes[1], start));
                let cycs = (cycs >> start) as u32;
                let long_cycs = _mm512_mask_test_epi16_mask(cycs, first, _mm512_set1_epi16(4));
                let mut sum = _mm512_or_si512(
                    _mm512_maskz_srli_epi16::<3>(cycs, first),
                    _mm512_maskz_slli_epi16::<4>(long_cycs, second),
                );
                sum = _mm512_add_epi16(sum, _mm512_slli_epi64::<16>(sum));
                sum = _mm512_add_epi16(sum, _mm512_slli_epi64::<32>(sum));
                sum = self.join_runs::<4>(sum, 0xf0f0_f0f0);
                sum = self.join_runs::<8>(sum, 0xff00_ff00);
                sum = self.join_runs::<16>(sum, 0xffff_0000);
                sum = _mm512_adds_epu16(sum, before);
                self.store(sum, part_mut(sums, start));
                before = _mm512_permutexvar_epi16(_mm512_set1_epi16(31), sum);
            }
        }
    }

    #[inline(always)]
    fn list_bits(self, mask: u64, first: u16, offsets: &mut [u16; WIDTH]) {
        // SAFETY: the CPU has the features, and the load is as long as the array.
        unsafe {
            let chosen =
                _mm512_maskz_compress_epi8(mask, _mm512_loadu_si512(COUNTING.as_ptr().cast()));
            let first = _mm512_set1_epi16(first as i16);
            let low = _mm512_cvtepu8_epi16(_mm512_castsi512_si256(chosen));
            self.store(_mm512_add_epi16(low, first), part_mut(offsets, 0));
            if mask.count_ones() > 32 {
                let high = _mm512_cvtepu8_epi16(_mm512_extracti64x4_epi64::<1>(chosen));
                self.store(_mm512_add_epi16(high, first), part_mut(offsets, 32));
            }
        }
    }

    #[inline(always)]
    fn compress_bytes(self, mask: u64, bytes: &[u8; WIDTH], to: &mut [u8; WIDTH]) {
        // SAFETY: the CPU has the features, and the load and the store are as long as their arrays.
        unsafe {
            // In a register: the form that compresses into memory is very slow on Zen 4.
            let chosen =
                _mm512_maskz_compress_epi8(mask, _mm512_loadu_si512(bytes.as_ptr().cast()));
            _mm512_storeu_si512(to.as_mut_ptr().cast(), chosen);
        }
    }

    #[inline(always)]
    fn compress_words(self, mask: u64, words: &[u16; WIDTH], to: &mut [u16; WIDTH]) {
        for (from, count) in [(0, 0), (32, (mask as u32).count_ones() as usize)] {
            // SAFETY: the CPU has the features, and the load is as long as the array.
            let chosen = unsafe {
                let words = _mm512_loadu_si512(part::<32, _>(words, from).as_ptr().cast());
                _mm512_maskz_compress_epi16((mask >> from) as u32, words)
            };
            self.store(chosen, part_mut(to, count));
        }
    }
}
