//! The sufficient statistics of the metrics. They are additive over subjects, which makes resampling cheap.

use super::Metrics;

/// For one class, or for the presence of one action unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClassCounts {
    pub true_positives: usize,
    pub actual: usize,
    pub predicted: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CountTable(pub Vec<ClassCounts>);

fn divide_or_zero(numerator: usize, denominator: usize) -> f64 {
    if denominator == 0 { 0.0 } else { numerator as f64 / denominator as f64 }
}

impl ClassCounts {
    pub fn precision(&self) -> f64 {
        divide_or_zero(self.true_positives, self.predicted)
    }

    pub fn recall(&self) -> f64 {
        divide_or_zero(self.true_positives, self.actual)
    }

    pub fn f1(&self) -> f64 {
        divide_or_zero(2 * self.true_positives, self.actual + self.predicted)
    }
}

impl CountTable {
    /// From each clip's true and predicted classes or units.
    pub fn new<S: AsRef<[usize]>>(class_count: usize, clips: impl IntoIterator<Item = (S, S)>) -> Self {
        let mut counts = vec![ClassCounts::default(); class_count];
        for (actual, predicted) in clips {
            for &class in actual.as_ref() {
                counts[class].actual += 1;
                counts[class].true_positives += usize::from(predicted.as_ref().contains(&class));
            }
            predicted.as_ref().iter().for_each(|&class| counts[class].predicted += 1);
        }
        Self(counts)
    }

    pub fn sum<'a>(tables: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Vec::<ClassCounts>::new();
        for Self(table) in tables {
            sum.resize(table.len(), ClassCounts::default());
            for (sum, count) in sum.iter_mut().zip(table) {
                *sum = ClassCounts {
                    true_positives: sum.true_positives + count.true_positives,
                    actual: sum.actual + count.actual,
                    predicted: sum.predicted + count.predicted,
                };
            }
        }
        Self(sum)
    }

    /// The accuracy of always predicting the largest class.
    pub fn majority_rate(&self) -> f64 {
        let sizes = self.0.iter().map(|count| count.actual);
        divide_or_zero(sizes.clone().max().unwrap_or(0), sizes.sum())
    }

    pub fn scores(&self) -> Metrics {
        let sum_counts = |get_count: fn(&ClassCounts) -> usize| self.0.iter().map(get_count).sum::<usize>();
        let weighted_mean = |value: fn(&ClassCounts) -> f64, weight: fn(&ClassCounts) -> usize| {
            self.0.iter().map(|count| value(count) * weight(count) as f64).sum::<f64>()
                / sum_counts(weight).max(1) as f64
        };
        Metrics {
            accuracy: divide_or_zero(sum_counts(|count| count.true_positives), sum_counts(|count| count.actual)),
            macro_f1: weighted_mean(ClassCounts::f1, |count| (count.actual + count.predicted).min(1)),
            weighted_f1: weighted_mean(ClassCounts::f1, |count| count.actual),
            uar: weighted_mean(ClassCounts::recall, |count| count.actual.min(1)),
        }
    }
}
