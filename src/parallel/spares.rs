//! State that is costly to make, such as a buffer or a cache, lent to one task at a time.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A worker's panic reaches the caller through its scope, so poisoning has nothing to add.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Holds at most one value for each worker.
pub struct Spares<T>(Mutex<Vec<T>>);

impl<T> Default for Spares<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Spares<T> {
    pub fn lend_or<R>(&self, make: impl FnOnce() -> T, work: impl FnOnce(&mut T) -> R) -> R {
        let spare = lock(&self.0).pop();
        let mut value = spare.unwrap_or_else(make);
        let result = work(&mut value);
        lock(&self.0).push(value);
        result
    }

    pub fn lend<R>(&self, work: impl FnOnce(&mut T) -> R) -> R
    where
        T: Default,
    {
        self.lend_or(T::default, work)
    }

    pub fn take_all(&self) -> Vec<T> {
        std::mem::take(&mut lock(&self.0))
    }
}
