//! Compares several methods on the same clips, with the first as the reference.

use serde::Serialize;

use super::bootstrap::{compute_difference_interval, compute_interval, compute_p_value};
use super::{CountTable, Interval, Metrics};

#[derive(Debug, Serialize)]
pub(crate) struct Comparison {
    pub samples: usize,
    pub subjects: usize,
    pub methods: Vec<MethodMetrics>,
    /// Each other method's metrics minus the reference's.
    pub differences: Vec<Difference>,
}

#[derive(Debug, Serialize)]
pub(crate) struct MethodMetrics {
    pub name: String,
    #[serde(flatten)]
    pub scores: Metrics,
    pub interval: Option<Interval>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Difference {
    #[serde(flatten)]
    pub gain: MethodMetrics,
    /// The p-value of the difference in macro F1.
    pub p: f64,
}

impl Comparison {
    /// From each method's name and its counts by subject.
    pub(crate) fn new(samples: usize, methods: &[(String, Vec<CountTable>)]) -> Self {
        let (reference, compute_metrics) = (&methods[0].1, |counts: &[CountTable]| CountTable::sum(counts).scores());
        let evaluate_method = |(name, counts): &(String, Vec<CountTable>)| MethodMetrics {
            name: name.clone(),
            scores: compute_metrics(counts),
            interval: compute_interval(counts),
        };
        let compare_with_reference = |(name, counts): &(String, Vec<CountTable>)| Difference {
            gain: MethodMetrics {
                name: name.clone(),
                scores: compute_metrics(counts).subtract(&compute_metrics(reference)),
                interval: compute_difference_interval(counts, reference),
            },
            p: compute_p_value(counts, reference),
        };
        Self {
            samples,
            subjects: reference.len(),
            methods: methods.iter().map(evaluate_method).collect(),
            differences: methods[1..].iter().map(compare_with_reference).collect(),
        }
    }
}
