//! A thread pool that is limited by memory, which is quadratic in the number of clips.

use anyhow::{Result, ensure};
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::{Gram, Hyperparameters};

/// The total for all threads except the first.
const MEMORY_BUDGET_BYTES: usize = 1 << 30;

/// `None` if the global pool is within the budget.
pub(crate) struct WorkerPool(Option<ThreadPool>);

impl WorkerPool {
    /// For fits that share a [`Gram`].
    pub(super) fn for_fits(row_count: usize, block_count: usize, settings: &Hyperparameters) -> Result<Self> {
        let [gram_bytes, fold_bytes] = Gram::estimate_bytes(row_count, block_count, settings);
        Self::new(row_count, gram_bytes, fold_bytes)
    }

    /// For searches that each have a [`Gram`] of one block.
    pub(crate) fn for_searches(row_count: usize, settings: &Hyperparameters) -> Result<Self> {
        Self::new(row_count, 0, Gram::estimate_bytes(row_count, 1, settings).iter().sum())
    }

    fn new(row_count: usize, shared_bytes: usize, thread_bytes: usize) -> Result<Self> {
        let thread_count = rayon::current_num_threads().min(1 + MEMORY_BUDGET_BYTES / thread_bytes.max(1));
        let bytes = shared_bytes + thread_count * thread_bytes;
        // Reserving touches no memory, and fails where a later allocation would abort.
        let mut probe = Vec::<u8>::new();
        ensure!(
            std::hint::black_box(&mut probe).try_reserve_exact(bytes).is_ok(),
            "scoring {row_count} clips takes up to {:.1} GB of memory, which is more than morf can get here",
            bytes as f64 / 1e9
        );
        let reduced_pool = (thread_count < rayon::current_num_threads())
            .then(|| ThreadPoolBuilder::new().num_threads(thread_count).build());
        Ok(Self(reduced_pool.transpose()?))
    }

    pub(crate) fn run<T: Send>(&self, task: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(task),
            None => task(),
        }
    }
}
