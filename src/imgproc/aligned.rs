//! An `f32` buffer that is aligned to a cache line. A vector load that crosses two lines costs twice as much.
//!
//! The values lie at an offset in a slightly longer `Vec`. Aligned allocations fragment glibc's heap, so that a long
//! recording would need several times the memory.

use std::ops::{Deref, DerefMut};

/// The number of `f32` values in a cache line, and in the widest SIMD register.
pub(crate) const CACHE_LINE_FLOATS: usize = 16;
const CACHE_LINE_BYTES: usize = size_of::<[f32; CACHE_LINE_FLOATS]>();

#[derive(Debug, Default)]
pub(crate) struct AlignedBuffer {
    buffer: Vec<f32>,
    start: usize,
}

impl AlignedBuffer {
    pub(crate) fn new(length: usize, value: f32) -> Self {
        let mut buffer = vec![value; length + CACHE_LINE_FLOATS];
        let start = buffer.as_ptr().align_offset(CACHE_LINE_BYTES);
        buffer.truncate(start + length);
        Self { buffer, start }
    }

    /// Resizes the buffer to `length`. The values are unspecified afterwards.
    pub(crate) fn reshape(&mut self, length: usize) {
        if self.start + length <= self.buffer.capacity() {
            self.buffer.resize(self.start + length, 0.0);
        } else {
            *self = Self::new(length, 0.0);
        }
    }
}

impl Clone for AlignedBuffer {
    fn clone(&self) -> Self {
        let mut copy = Self::new(self.len(), 0.0);
        copy.copy_from_slice(self);
        copy
    }
}

impl PartialEq for AlignedBuffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Deref for AlignedBuffer {
    type Target = [f32];

    #[inline(always)]
    fn deref(&self) -> &[f32] {
        &self.buffer[self.start..]
    }
}

impl DerefMut for AlignedBuffer {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.buffer[self.start..]
    }
}

#[test]
fn alignment_holds_after_reshape_and_clone() {
    let mut buffer = AlignedBuffer::default();
    for length in [1, 40, 3, 41, 5000, 17] {
        buffer.reshape(length);
        buffer.fill(length as f32);
        let copy = buffer.clone();
        assert_eq!((copy.len(), &copy), (length, &buffer));
        assert!([&buffer, &copy].iter().all(|buffer| buffer.as_ptr().addr().is_multiple_of(CACHE_LINE_BYTES)));
    }
}
