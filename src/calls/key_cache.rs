//! A direct-mapped cache by a frame event's key, for loops in which a hash map is too slow.

const SLOTS: usize = 1 << 11;

/// No event has this key: it would be a context with a label that does not exist.
const VACANT: u64 = u64::MAX;

pub struct KeyCache<V>(Box<[(u64, V); SLOTS]>);

impl<V: Copy + Default> Default for KeyCache<V> {
    fn default() -> Self {
        Self(Box::new([(VACANT, V::default()); SLOTS]))
    }
}

impl<V: Copy> KeyCache<V> {
    #[inline(always)]
    pub fn get_or(&mut self, key: u64, look_up: impl FnOnce() -> V) -> V {
        let hash = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut self.0[(hash >> (u64::BITS - SLOTS.ilog2())) as usize];
        if slot.0 != key {
            *slot = (key, miss(look_up));
        }
        slot.1
    }

    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|slot| slot.0 = VACANT);
    }
}

/// Keeps the look-up out of the caller's loop.
#[cold]
#[inline(never)]
fn miss<V>(look_up: impl FnOnce() -> V) -> V {
    look_up()
}
