//! Short scratch arrays that stay in the first-level cache and cost nothing to create.

use bytemuck::Pod;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

/// The most elements that a kernel handles at once. Random streams depend on it.
pub const BLOCK: usize = 512;

/// Room past the end, so that whole vectors can be stored there.
pub const SLACK: usize = 16;

#[repr(align(64))]
struct Storage([u64; BLOCK + SLACK]);

thread_local! {
    #[allow(clippy::vec_box, reason = "blocks move in and out by pointer")]
    static SPARE: RefCell<Vec<Box<Storage>>> = const { RefCell::new(Vec::new()) };
}

/// Up to [`BLOCK`] elements of at most 8 bytes, in storage recycled within the thread.
pub struct Block<T = f64> {
    storage: Option<Box<Storage>>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Block<T> {
    /// A block of arbitrary values, left by its last user.
    #[inline]
    pub fn stale(len: usize) -> Self {
        assert!(len <= BLOCK);
        Block { storage: Some(take_storage()), len, element: PhantomData }
    }

    #[inline]
    pub fn filled(len: usize, value: T) -> Self {
        let mut block = Self::stale(len);
        block.fill(value);
        block
    }

    #[inline]
    pub fn copied(source: &[T]) -> Self {
        let mut block = Self::stale(source.len());
        block.copy_from_slice(source);
        block
    }

    #[inline(always)]
    pub fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len);
    }

    /// Appends `value` until the length is a multiple of `width`, which must divide [`BLOCK`].
    #[inline]
    pub fn pad(&mut self, width: usize, value: T) {
        let (len, padded) = (self.len, self.len.next_multiple_of(width));
        self.with_slack()[len..padded].fill(value);
        self.len = padded;
    }

    /// The elements and at least [`SLACK`] more.
    #[inline(always)]
    pub fn with_slack(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.storage.as_mut().expect("held until dropped").0)
    }
}

fn take_storage() -> Box<Storage> {
    SPARE.with_borrow_mut(Vec::pop).unwrap_or_else(|| Box::new(Storage([0; BLOCK + SLACK])))
}

impl<T: Pod> Deref for Block<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &bytemuck::cast_slice(&self.storage.as_ref().expect("held until dropped").0)[..self.len]
    }
}

impl<T: Pod> DerefMut for Block<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        let len = self.len;
        &mut self.with_slack()[..len]
    }
}

impl<T> Drop for Block<T> {
    #[inline]
    fn drop(&mut self) {
        if let Some(storage) = self.storage.take() {
            SPARE.with_borrow_mut(|spare| spare.push(storage));
        }
    }
}

/// A block's worth of values, borrowed where they already lie side by side.
pub enum View<'a, T = f64> {
    Borrowed(&'a [T]),
    Owned(Block<T>),
}

impl<T> View<'_, T> {
    /// The block, if the values were copied into one.
    pub fn into_block(self) -> Option<Block<T>> {
        if let View::Owned(block) = self { Some(block) } else { None }
    }
}

impl<T: Pod> Deref for View<'_, T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        match self {
            View::Borrowed(values) => values,
            View::Owned(block) => block,
        }
    }
}
