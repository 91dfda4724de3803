//! Decodes a directory's next frames on worker threads while the current frame is tracked.

use std::collections::VecDeque;
use std::sync::mpsc::{Receiver, channel};

use anyhow::Result;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::image_file::ImageFileDecoder;
use crate::dataset::FrameDirectory;

/// With more threads, tracking is the bottleneck.
const MAX_PREFETCH_THREADS: usize = 8;
const QUEUED_FRAMES_PER_THREAD: usize = 8;
const MAX_QUEUED_PIXELS: usize = 64 << 20;

pub(super) struct ImagePrefetcher {
    pool: ThreadPool,
    /// The frames after `current_frame`, in order.
    queue: VecDeque<Receiver<ImageFileDecoder>>,
    current_frame: u64,
    idle_decoders: Vec<ImageFileDecoder>,
}

impl ImagePrefetcher {
    pub(super) fn new(thread_count: usize) -> Result<Self> {
        let pool = ThreadPoolBuilder::new().num_threads(thread_count.min(MAX_PREFETCH_THREADS)).build()?;
        Ok(Self { pool, queue: VecDeque::new(), current_frame: 0, idle_decoders: Vec::new() })
    }

    /// If `number` is the next frame, replaces `decoder` with the one that prefetched it. A frame that fails here is
    /// decoded again when it is read, so prefetching changes no pixel and no error message.
    pub(super) fn advance_to_frame(&mut self, directory: &FrameDirectory, number: u64, decoder: &mut ImageFileDecoder) {
        let previous_frame = std::mem::replace(&mut self.current_frame, number);
        if number != previous_frame + 1 {
            return self.queue.retain(|_| number == previous_frame);
        }
        let Some((size, window)) = decoder.predict_next_read() else { return self.queue.clear() };
        if let Some(next_decoder) = self.queue.pop_front().and_then(|receiver| receiver.recv().ok()) {
            self.idle_decoders.push(std::mem::replace(decoder, next_decoder));
        }
        let queue_length =
            (QUEUED_FRAMES_PER_THREAD * self.pool.current_num_threads()).min(MAX_QUEUED_PIXELS / size.area());
        for next_number in (number + 1..=directory.last_frame()).take(queue_length).skip(self.queue.len()) {
            let (path, mut next_decoder, (sender, receiver)) = (
                directory.find_file_at_or_before(next_number),
                self.idle_decoders.pop().unwrap_or_default(),
                channel(),
            );
            self.pool.spawn_fifo(move || {
                next_decoder.preload_file(path, size, window);
                // The receiver is dropped if the reader has seeked elsewhere.
                let _ = sender.send(next_decoder);
            });
            self.queue.push_back(receiver);
        }
    }
}
