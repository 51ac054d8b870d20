//! The scan's vector operations in AVX2. It does without PEXT, which is very slow before Zen 3.

use std::arch::x86_64::*;

use super::columns::{part, part_mut};
use super::vector::{Pairs, Vectors, WIDTH};

/// For each mask of 8 bits, what moves the chosen of 8 elements to the front.
#[repr(align(64))]
#[derive(Clone, Copy)]
struct Compressor {
    word_shuffle: [u16; 8],
    bit_numbers: [u16; 8],
    byte_shuffle: [u8; 16],
}

static COMPRESSORS: [Compressor; 256] = {
    let none = Compressor { word_shuffle: [0; 8], bit_numbers: [0; 8], byte_shuffle: [0; 16] };
    let mut table = [none; 256];
    let mut mask: usize = 0;
    while mask < 256 {
        let (mut rest, mut index) = (mask, 0);
        while rest != 0 {
            let bit = rest.trailing_zeros() as u16;
            table[mask].word_shuffle[index] = 0x0100 + 0x0202 * bit;
            table[mask].bit_numbers[index] = bit;
            table[mask].byte_shuffle[index] = bit as u8;
            (rest, index) = (rest & (rest - 1), index + 1);
        }
        mask += 1;
    }
    table
};

/// Calls `compress` for each 8 elements, with their index and how many were chosen before them.
#[inline(always)]
fn by_eights(mask: u64, mut compress: impl FnMut(&Compressor, usize, usize)) {
    let mut count = 0;
    for from in (0..WIDTH).step_by(8) {
        let chosen = (mask >> from) as u8;
        compress(&COMPRESSORS[usize::from(chosen)], from, count);
        count += chosen.count_ones() as usize;
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Avx2(());

impl Avx2 {
    pub fn detect() -> Option<Self> {
        let has_all = is_x86_feature_detected!("avx2")
            && is_x86_feature_detected!("bmi1")
            && is_x86_feature_detected!("bmi2")
            && is_x86_feature_detected!("popcnt");
        has_all.then_some(Self(()))
    }

    /// Runs `work`, which may use the features as far as it is inlined.
    pub fn run<T>(self, work: impl FnOnce() -> T) -> T {
        #[target_feature(enable = "avx2,bmi1,bmi2,popcnt")]
        fn run<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: `detect` has found these features.
        unsafe { run(work) }
    }

    #[inline(always)]
    fn load(self, bytes: &[u8; 32]) -> __m256i {
        // SAFETY: the CPU has the features, and the load is as long as the array.
        unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
    }

    /// Each byte in a word of its own.
    #[inline(always)]
    fn widen(self, bytes: &[u8; 16]) -> __m256i {
        // SAFETY: the CPU has the features, and the load is as long as the array.
        unsafe { _mm256_cvtepu8_epi16(_mm_loadu_si128(bytes.as_ptr().cast())) }
    }

    /// The top bit of each byte.
    #[inline(always)]
    fn mask(self, low: __m256i, high: __m256i) -> u64 {
        // SAFETY: the CPU has the features.
        let (low, high) = unsafe { (_mm256_movemask_epi8(low), _mm256_movemask_epi8(high)) };
        u64::from(low as u32) | u64::from(high as u32) << 32
    }
}

impl Vectors for Avx2 {
    #[inline(always)]
    fn equal(self, bytes: &[u8; WIDTH], value: u8) -> u64 {
        let (low, high) = (self.load(part(bytes, 0)), self.load(part(bytes, 32)));
        // SAFETY: the CPU has the features.
        unsafe {
            let value = _mm256_set1_epi8(value as i8);
            self.mask(_mm256_cmpeq_epi8(low, value), _mm256_cmpeq_epi8(high, value))
        }
    }

    #[inline(always)]
    fn with_bit(self, bytes: &[u8; WIDTH], bit: u8) -> u64 {
        let (low, high) = (self.load(part(bytes, 0)), self.load(part(bytes, 32)));
        // SAFETY: the CPU has the features.
        unsafe {
            let to_top = _mm_cvtsi32_si128(7 - i32::from(bit));
            self.mask(_mm256_sll_epi16(low, to_top), _mm256_sll_epi16(high, to_top))
        }
    }

    #[inline(always)]
    fn sum_cycles(self, bytes: Pairs, cycs: u64, before: u16, sums: &mut [u16; WIDTH]) {
        if cycs == 0 {
            return sums.fill(before);
        }
        const OWN_BITS: [u16; 16] = {
            let (mut bits, mut word) = ([0; 16], 0);
            while word < 16 {
                bits[word] = 1 << word;
                word += 1;
            }
            bits
        };
        // SAFETY: the CPU has the features, and the load and the store are as long as their arrays.
        unsafe {
            let own_bits = _mm256_loadu_si256(OWN_BITS.as_ptr().cast());
            // Shuffles within each half: word 3 to words 4 to 7, and word 7 to all.
            let word_3 = _mm256_setr_epi64x(-1, 0x0706_0706_0706_0706, -1, 0x0706_0706_0706_0706);
            let word_7 = _mm256_set1_epi16(0x0f0e);
            let mut before = _mm256_set1_epi16(before as i16);
            for start in [0, 16, 32, 48] {
                let first = self.widen(part(bytes[0], start));
                let second = self.widen(part(bytes[1], start));
                let is_long = _mm256_srai_epi16::<15>(_mm256_slli_epi16::<13>(first));
                let high = _mm256_and_si256(_mm256_slli_epi16::<4>(second), is_long);
                let cycles = _mm256_or_si256(_mm256_srli_epi16::<3>(first), high);
                let own = _mm256_and_si256(_mm256_set1_epi16((cycs >> start) as i16), own_bits);
                let mut sum = _mm256_and_si256(cycles, _mm256_cmpeq_epi16(own, own_bits));

                sum = _mm256_add_epi16(sum, _mm256_slli_epi64::<16>(sum));
                sum = _mm256_add_epi16(sum, _mm256_slli_epi64::<32>(sum));
                sum = _mm256_add_epi16(sum, _mm256_shuffle_epi8(sum, word_3));
                let halves = _mm256_shuffle_epi8(sum, word_7);
                sum = _mm256_add_epi16(sum, _mm256_permute2x128_si256::<0x08>(halves, halves));
                sum = _mm256_adds_epu16(sum, before);
                _mm256_storeu_si256(part_mut::<16, _>(sums, start).as_mut_ptr().cast(), sum);
                before = _mm256_permute4x64_epi64::<0xff>(_mm256_shuffle_epi8(sum, word_7));
            }
        }
    }

    #[inline(always)]
    fn list_bits(self, mask: u64, first: u16, to: &mut [u16; WIDTH]) {
        by_eights(
            mask,
            #[inline(always)]
            |compressor, from, count| {
                // SAFETY: the CPU has the features, and the load and the store are as long as their arrays.
                unsafe {
                    let first =
                        _mm_add_epi16(_mm_set1_epi16(first as i16), _mm_set1_epi16(from as i16));
                    let bits = _mm_loadu_si128(compressor.bit_numbers.as_ptr().cast());
                    let to = part_mut::<8, _>(to, count);
                    _mm_storeu_si128(to.as_mut_ptr().cast(), _mm_add_epi16(bits, first));
                }
            },
        );
    }

    #[inline(always)]
    fn compress_bytes(self, mask: u64, bytes: &[u8; WIDTH], to: &mut [u8; WIDTH]) {
        by_eights(
            mask,
            #[inline(always)]
            |compressor, from, count| {
                // SAFETY: the CPU has the features, and the loads and the store are as long as their arrays.
                unsafe {
                    let bytes = _mm_loadl_epi64(part::<8, _>(bytes, from).as_ptr().cast());
                    let shuffle = _mm_loadu_si128(compressor.byte_shuffle.as_ptr().cast());
                    let to = part_mut::<8, _>(to, count);
                    _mm_storel_epi64(to.as_mut_ptr().cast(), _mm_shuffle_epi8(bytes, shuffle));
                }
            },
        );
    }

    #[inline(always)]
    fn compress_words(self, mask: u64, words: &[u16; WIDTH], to: &mut [u16; WIDTH]) {
        by_eights(
            mask,
            #[inline(always)]
            |compressor, from, count| {
                // SAFETY: the CPU has the features, and the loads and the store are as long as their arrays.
                unsafe {
                    let words = _mm_loadu_si128(part::<8, _>(words, from).as_ptr().cast());
                    let shuffle = _mm_loadu_si128(compressor.word_shuffle.as_ptr().cast());
                    let to = part_mut::<8, _>(to, count);
                    _mm_storeu_si128(to.as_mut_ptr().cast(), _mm_shuffle_epi8(words, shuffle));
                }
            },
        );
    }
}
