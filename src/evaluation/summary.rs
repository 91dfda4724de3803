//! The metrics, confidence intervals and confusion matrix of one set of predictions.

use serde::Serialize;

use super::bootstrap::{Interval, compute_interval};
use super::{ConfusionMatrix, Labels, Metrics};

#[derive(Clone, Debug, Serialize)]
pub struct ClassSummary {
    pub samples: usize,
    pub subjects: usize,
    pub classes: Vec<String>,
    #[serde(flatten)]
    pub scores: Metrics,
    /// None for a single subject, which can't be resampled.
    pub interval: Option<Interval>,
    pub majority_rate: f64,
    pub confusion: ConfusionMatrix,
    pub by_subject: Vec<SubjectScore>,
}

#[derive(Clone, Debug, Serialize)]
pub struct SubjectScore {
    pub subject: String,
    pub samples: usize,
    pub correct: usize,
    /// The C that this subject's clips were classified with.
    pub cost: f64,
}

impl ClassSummary {
    /// `costs` has each subject's C.
    pub fn new(labels: &Labels, rows: &[usize], predicted: &[usize], costs: &[f64]) -> Self {
        let score_subject = |rows: &[usize]| SubjectScore {
            subject: labels.subjects[labels.subject_indices[rows[0]]].clone(),
            samples: rows.len(),
            correct: rows.iter().filter(|&&row| predicted[row] == labels.class_indices[row]).count(),
            cost: costs[labels.subject_indices[rows[0]]],
        };
        let by_subject: Vec<_> = labels.group_by_subject(rows).map(score_subject).collect();
        let confusion = ConfusionMatrix::new(
            labels.classes.len(),
            rows.iter().map(|&row| (labels.class_indices[row], predicted[row])),
        );
        Self {
            samples: rows.len(),
            subjects: by_subject.len(),
            classes: labels.classes.clone(),
            scores: confusion.counts().scores(),
            interval: compute_interval(&labels.count_by_subject(rows, predicted)),
            majority_rate: confusion.counts().majority_rate(),
            confusion,
            by_subject,
        }
    }
}
