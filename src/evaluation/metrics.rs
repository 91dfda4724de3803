//! Metrics of pooled predictions. A mean over folds would overweight subjects with few clips.

use serde::{Deserialize, Serialize};

use super::{ClassCounts, CountTable};

/// Counts by true class, then by predicted class.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct ConfusionMatrix(pub Vec<Vec<usize>>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metrics {
    pub accuracy: f64,
    /// UF1: the mean F1 of the classes that occur or are predicted.
    pub macro_f1: f64,
    pub weighted_f1: f64,
    /// The mean recall of the classes that occur.
    pub uar: f64,
}

impl ConfusionMatrix {
    /// From pairs of true and predicted class.
    pub fn new(class_count: usize, pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut counts = vec![vec![0; class_count]; class_count];
        pairs.into_iter().for_each(|(actual, predicted)| counts[actual][predicted] += 1);
        Self(counts)
    }

    pub fn counts(&self) -> CountTable {
        let count_class = |(class, row): (usize, &Vec<usize>)| ClassCounts {
            true_positives: row[class],
            actual: row.iter().sum(),
            predicted: self.0.iter().map(|row| row[class]).sum(),
        };
        CountTable(self.0.iter().enumerate().map(count_class).collect())
    }
}

impl Metrics {
    pub const NAMES: [&str; 4] = ["accuracy", "macro F1", "weighted F1", "UAR"];

    /// In the order of [`Metrics::NAMES`].
    pub fn values(&self) -> [f64; 4] {
        [self.accuracy, self.macro_f1, self.weighted_f1, self.uar]
    }

    pub fn subtract(&self, other: &Self) -> Self {
        Self::from_values(std::array::from_fn(|metric_index| {
            self.values()[metric_index] - other.values()[metric_index]
        }))
    }

    pub fn from_values([accuracy, macro_f1, weighted_f1, uar]: [f64; 4]) -> Self {
        Self { accuracy, macro_f1, weighted_f1, uar }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn metrics_match_their_definitions() {
        let confusion = ConfusionMatrix(vec![vec![3, 1, 0], vec![0, 1, 1], vec![0, 0, 0]]);
        let (f1_first, f1_second) = (6.0 / 7.0, 0.5);
        let expected = [4.0 / 6.0, (f1_first + f1_second) / 3.0, (4.0 * f1_first + 2.0 * f1_second) / 6.0, 0.625];
        for (value, expected) in confusion.counts().scores().values().into_iter().zip(expected) {
            assert!((value - expected).abs() < 1e-12);
        }
        assert_eq!(confusion.counts().majority_rate(), 4.0 / 6.0);
    }
}
