//! Counts the bytes that buffers may take, so that a process can stay under its memory cap.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

/// A number of bytes that buffers draw on. Clones share it.
#[derive(Clone, Debug)]
pub struct MemoryBudget(Arc<Account>);

#[derive(Debug)]
struct Account {
    used: AtomicUsize,
    limit: usize,
    parent: Option<MemoryBudget>,
}

impl MemoryBudget {
    /// A budget of `limit` bytes.
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Account { used: 0.into(), limit, parent: None }))
    }

    /// A part of this budget, for one kind of buffer. What it holds also counts here.
    #[must_use]
    pub fn part(&self, limit: usize) -> Self {
        Self(Arc::new(Account { used: 0.into(), limit, parent: Some(self.clone()) }))
    }

    /// The bytes that are reserved now.
    pub fn used(&self) -> usize {
        self.0.used.load(Relaxed)
    }

    /// Whether `bytes` could be reserved at this moment.
    pub fn has_room_for(&self, bytes: usize) -> bool {
        self.used().saturating_add(bytes) <= self.0.limit
            && self.0.parent.as_ref().is_none_or(|parent| parent.has_room_for(bytes))
    }

    /// A reservation of no bytes, which can grow.
    pub fn empty(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }

    /// Reserves `bytes`, if they are free.
    pub fn reserve(&self, bytes: usize) -> Option<Reservation> {
        self.take(bytes).then(|| Reservation { budget: self.clone(), bytes })
    }

    fn take(&self, bytes: usize) -> bool {
        let Account { used, limit, parent } = &*self.0;
        let fits = |used: usize| used.checked_add(bytes).filter(|total| total <= limit);
        if used.fetch_update(Relaxed, Relaxed, fits).is_err() {
            return false;
        }
        let is_taken = parent.as_ref().is_none_or(|parent| parent.take(bytes));
        if !is_taken {
            used.fetch_sub(bytes, Relaxed);
        }
        is_taken
    }

    fn give_back(&self, bytes: usize) {
        self.0.used.fetch_sub(bytes, Relaxed);
        if let Some(parent) = &self.0.parent {
            parent.give_back(bytes);
        }
    }
}

/// Bytes of a [`MemoryBudget`], which are given back when it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Reservation {
    budget: MemoryBudget,
    bytes: usize,
}

impl Reservation {
    /// Grows to at least `bytes`. It stays as it is, and gives false, if they are not free.
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        let fits = bytes <= self.bytes || self.budget.take(bytes - self.bytes);
        if fits {
            self.bytes = self.bytes.max(bytes);
        }
        fits
    }

    /// Gives every byte back.
    pub fn shrink_to_nothing(&mut self) {
        if self.bytes > 0 {
            self.budget.give_back(std::mem::take(&mut self.bytes));
        }
    }

    /// Keeps the reservation until the last clone or slice of `buffer` is dropped.
    pub fn attach(self, buffer: impl AsRef<[u8]> + Send + 'static) -> Bytes {
        struct Reserved<T>(
            T,
            #[expect(dead_code, reason = "it is held to be dropped")] Reservation,
        );

        impl<T: AsRef<[u8]>> AsRef<[u8]> for Reserved<T> {
            fn as_ref(&self) -> &[u8] {
                self.0.as_ref()
            }
        }

        Bytes::from_owner(Reserved(buffer, self))
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to_nothing();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_bounded_by_its_own_limit_and_by_the_whole() {
        let whole = MemoryBudget::new(10);
        let (one, other) = (whole.part(6), whole.part(6));
        let mut first = one.reserve(5).unwrap();
        assert!(!first.grow_to(7) && first.grow_to(6) && other.reserve(5).is_none());
        let slice = first.attach(vec![0; 6]).slice(..1);
        assert_eq!((whole.used(), other.used()), (6, 0));
        drop(slice);
        assert_eq!((whole.used(), one.used()), (0, 0));
    }
}
