//! Frame buffers that are reused across videos. For a short video, page faults in new buffers cost as much as decoding.

use std::sync::{Mutex, PoisonError};

const MAX_POOL_BYTES: usize = 192 << 20;

static POOL: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// A buffer of `length` bytes with unspecified content.
pub(super) fn acquire_buffer(length: usize) -> Vec<u8> {
    let pooled = POOL.lock().unwrap_or_else(PoisonError::into_inner).pop();
    pooled.filter(|buffer| buffer.len() == length).unwrap_or_else(|| vec![0; length])
}

pub(super) fn release_buffer(buffer: Vec<u8>) {
    let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
    if pool.len() * buffer.len() < MAX_POOL_BYTES {
        pool.push(buffer);
    }
}
