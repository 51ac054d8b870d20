//! libipt's block decoder: slow, but written by others, so our walk is checked against it.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{size_of, zeroed};

use libipt_sys as ipt;

use super::errata::Errata;
use super::libipt::config;

/// Instructions that ran one after another.
#[derive(Clone, Copy)]
pub struct OracleBlock {
    pub first: u64,
    pub last: u64,
    pub count: usize,
}

/// Gives the code bytes from an address on.
type Memory<'a, 'code> = &'a dyn Fn(u64) -> &'code [u8];

unsafe extern "C" fn read_memory(
    buffer: *mut u8,
    size: usize,
    _: *const ipt::pt_asid,
    ip: u64,
    context: *mut c_void,
) -> c_int {
    // SAFETY: `decode_blocks` registered a pointer to its callback, which outlives the decoder.
    let code = unsafe { (*context.cast::<Memory>())(ip) };
    let size = size.min(code.len());
    // SAFETY: libipt's buffer has room for `size` bytes, and is not part of the code.
    unsafe { std::ptr::copy_nonoverlapping(code.as_ptr(), buffer, size) };
    if size == 0 { -(ipt::pt_error_code_pte_nomap as c_int) } else { size as c_int }
}

/// Code that libipt maps by itself, which lets it cache the blocks.
pub struct Section {
    pub address: u64,
    pub offset: u64,
    pub size: u64,
}

pub enum OracleCode<'a, 'code> {
    Callback(Memory<'a, 'code>),
    File(&'a CStr, &'a [Section]),
}

/// Decodes from the PSB at the start of `bytes`, until `visit` returns false, or to their end or
/// the first error.
pub fn decode_blocks(
    bytes: &[u8],
    errata: Errata,
    code: &OracleCode,
    mut visit: impl FnMut(OracleBlock) -> bool,
) {
    // SAFETY: `bytes` and `code` outlive the decoder, which like the cache is freed here and owns
    // the image. BlockCache and events are integers, and are passed with their true sizes.
    unsafe {
        let decoder = ipt::pt_blk_alloc_decoder(&config(bytes, errata));
        if decoder.is_null() {
            return;
        }
        let (image, cache) =
            (ipt::pt_blk_get_image(decoder), ipt::pt_iscache_alloc(std::ptr::null()));
        match code {
            OracleCode::Callback(memory) => {
                ipt::pt_image_set_callback(
                    image,
                    Some(read_memory),
                    std::ptr::from_ref(memory).cast_mut().cast(),
                );
            }
            OracleCode::File(path, sections) => {
                // Without a cache, libipt maps a section anew each time the code enters it.
                ipt::pt_iscache_set_limit(cache, u64::MAX / 2);
                for &Section { address, offset, size } in *sections {
                    let id = ipt::pt_iscache_add_file(cache, path.as_ptr(), offset, size, address);
                    ipt::pt_image_add_cached(image, cache, id, std::ptr::null());
                }
            }
        }
        let mut status = ipt::pt_blk_sync_set(decoder, 0);
        while status >= 0 {
            if status as u32 & ipt::pt_status_flag_pts_event_pending != 0 {
                status = ipt::pt_blk_event(decoder, &mut zeroed(), size_of::<ipt::pt_event>());
                continue;
            }
            // A block can come back together with an error.
            let mut block: ipt::pt_block = zeroed();
            status = ipt::pt_blk_next(decoder, &mut block, size_of::<ipt::pt_block>());
            if block.ninsn > 0
                && !visit(OracleBlock {
                    first: block.ip,
                    last: block.end_ip,
                    count: block.ninsn.into(),
                })
            {
                break;
            }
        }
        ipt::pt_blk_free_decoder(decoder);
        ipt::pt_iscache_free(cache);
    }
}
