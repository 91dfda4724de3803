//! The weights of the descriptors in the kernel.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Hyperparameters;
use crate::features::ColumnBlock;

/// Maps descriptor names to weights that sum to one.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Weighting(pub BTreeMap<&'static str, f32>);

impl Weighting {
    /// The candidates for the search, in order of preference.
    pub(super) fn list_candidates(blocks: &[ColumnBlock], settings: &Hyperparameters) -> Vec<Self> {
        let normalize = |weight: &dyn Fn(&str) -> f32| {
            let weights = BTreeMap::from_iter(blocks.iter().map(|block| (block.descriptor, weight(block.descriptor))));
            let sum: f32 = weights.values().sum();
            (sum > 0.0).then(|| Self(weights.into_iter().map(|(name, weight)| (name, weight / sum)).collect()))
        };
        let configured =
            settings.weights.iter().map(|weights| normalize(&|name| weights.get(name).copied().unwrap_or(0.0)));
        let mut weightings: Vec<Self> = configured.flatten().collect();
        // Adds the default candidates if the configured ones omit one of the descriptors.
        if !blocks.iter().all(|block| weightings.iter().any(|weighting| weighting.0[block.descriptor] > 0.0)) {
            let single_descriptor = blocks.iter().map(|block| normalize(&|name| f32::from(name == block.descriptor)));
            weightings.extend([normalize(&|_| 1.0)].into_iter().chain(single_descriptor).flatten());
        }
        let is_first = |&(index, weighting): &(usize, &Self)| !weightings[..index].contains(weighting);
        weightings.iter().enumerate().filter(is_first).map(|(_, weighting)| weighting.clone()).collect()
    }

    /// A descriptor's blocks share its weight evenly.
    pub(super) fn block_weight(&self, block: &ColumnBlock, blocks: &[ColumnBlock]) -> f64 {
        f64::from(self.0[block.descriptor])
            / blocks.iter().filter(|other| other.descriptor == block.descriptor).count() as f64
    }
}
