//! The end of a vector as one pointer, which a loop can keep in a register.
//!
//! A vector's own `push` loads and stores its length and works out an address every time.

/// Its methods must be given the vector that it was made of, and nothing else may change that vector
/// until [`Self::write_back`].
pub struct VecEnd<T> {
    next: *mut T,
    start: *mut T,
    limit: *mut T,
}

impl<T: Copy> VecEnd<T> {
    #[inline(always)]
    pub fn of(vector: &mut Vec<T>) -> Self {
        let start = vector.as_mut_ptr();
        let at = |index| start.wrapping_add(index);
        Self { next: at(vector.len()), start, limit: at(vector.capacity()) }
    }

    /// # Safety
    /// As the type says.
    #[inline(always)]
    pub unsafe fn write_back(&self, vector: &mut Vec<T>) {
        // SAFETY: `next` is within the vector's capacity, and all before it has been written.
        unsafe { vector.set_len(self.next.offset_from_unsigned(self.start)) };
    }

    /// # Safety
    /// As the type says.
    #[inline(always)]
    pub unsafe fn push(&mut self, value: T, vector: &mut Vec<T>) {
        #[cold]
        #[inline(never)]
        unsafe fn grow<T>(full: &mut Vec<T>) {
            // SAFETY: all of it has been written.
            unsafe { full.set_len(full.capacity()) };
            full.reserve(1);
        }
        // SAFETY: `next` is within the vector's capacity, or else is made so.
        unsafe {
            if self.next == self.limit {
                grow(vector);
                *self = Self::of(vector);
            }
            self.next.write(value);
            self.next = self.next.add(1);
        }
    }

    /// # Safety
    /// As the type says.
    #[inline(always)]
    pub unsafe fn last<'a>(&self, _vector: &'a mut Vec<T>) -> Option<&'a mut T> {
        // SAFETY: all before `next` has been written, and the vector stays borrowed.
        (self.next != self.start).then(|| unsafe { &mut *self.next.sub(1) })
    }

    /// # Safety
    /// There must be a last element.
    #[inline(always)]
    pub unsafe fn pop(&mut self) {
        // SAFETY: it stays within the vector.
        self.next = unsafe { self.next.sub(1) };
    }
}
