//! The end of a vector as one pointer, which a loop can keep in a register.
//!
//! A vector's own `push` loads and stores its length, and may call the allocator. A loop that makes
//! any call loses half of its registers to it.

/// It never grows the vector, whose length it sets when it is dropped.
pub struct VecEnd<'a, T: Copy> {
    vector: &'a mut Vec<T>,
    /// `start <= next <= limit`, which bound the vector's capacity. All before `next` is written.
    start: *mut T,
    next: *mut T,
    limit: *mut T,
}

impl<'a, T: Copy> VecEnd<'a, T> {
    #[inline(always)]
    pub fn of(vector: &'a mut Vec<T>) -> Self {
        let start = vector.as_mut_ptr();
        let (next, limit) =
            (start.wrapping_add(vector.len()), start.wrapping_add(vector.capacity()));
        Self { vector, start, next, limit }
    }

    #[inline(always)]
    pub fn has_room_for(&self, count: usize) -> bool {
        self.next.wrapping_add(count - 1) < self.limit
    }

    /// Does nothing if there is no room. After [`Self::has_room_for`], the test is compiled away.
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        if self.has_room_for(1) {
            // SAFETY: `next` is within the capacity.
            unsafe { self.next.write(value) };
            self.next = self.next.wrapping_add(1);
        }
    }

    /// The last `N` elements.
    #[inline(always)]
    pub fn last<const N: usize>(&mut self) -> Option<&mut [T; N]> {
        let has_enough = self.next > self.start.wrapping_add(N - 1);
        // SAFETY: they have been written, and the vector stays borrowed.
        has_enough.then(|| unsafe { &mut *self.next.sub(N).cast() })
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        if self.next > self.start {
            self.next = self.next.wrapping_sub(1);
        }
    }
}

impl<T: Copy> Drop for VecEnd<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `next` is within the capacity or at its end, and all before it is written.
        unsafe { self.vector.set_len(self.next.offset_from_unsigned(self.start)) };
    }
}
