//! A loop that lies in an iterator, which is inlined into the function.
#![no_std]

/// # Safety
/// `bytes` points to `length` bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn digest(bytes: *const u8, length: usize) -> u32 {
    // SAFETY: the caller has promised that.
    let bytes = unsafe { core::slice::from_raw_parts(bytes, length) };
    let seed = if length > 100 { core::hint::black_box(7) } else { 5 };
    let hash = bytes.iter().map(|&byte| u32::from(byte)).fold(seed, mix); // fold
    hash.rotate_left(5)
}

fn mix(hash: u32, byte: u32) -> u32 {
    (hash ^ byte).wrapping_mul(16_777_619)
}
