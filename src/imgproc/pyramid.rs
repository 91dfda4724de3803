//! The Gaussian pyramid: `G₀` is the image, and `Gₖ₊₁ = reduce(Gₖ)`.
//!
//! Burt and Adelson, "The Laplacian pyramid as a compact image code", IEEE Transactions on Communications 31(4), 1983.

use super::{Plane, reduce};

/// The levels above level 0. The buffers are reused between images.
#[derive(Clone, Default)]
pub(crate) struct GaussianPyramid {
    levels: Vec<Plane>,
    count: usize,
}

impl GaussianPyramid {
    pub(crate) fn build(&mut self, image: &Plane, count: usize) {
        self.levels.resize_with(count.max(self.levels.len()), Plane::default);
        self.count = count;
        let mut finer = image;
        for coarser in &mut self.levels[..count] {
            reduce(finer, coarser);
            finer = coarser;
        }
    }

    pub(crate) fn count(&self) -> usize {
        self.count
    }

    /// Level 0 is `image`, which must be the argument of the last `build`.
    pub(crate) fn level<'a>(&'a self, image: &'a Plane, level: usize) -> &'a Plane {
        level.checked_sub(1).map_or(image, |index| &self.levels[..self.count][index])
    }
}
