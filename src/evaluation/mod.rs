//! Classifiers, and their evaluation on held-out subjects: protocols, metrics and leakage checks.

mod bootstrap;
mod classes;
mod comparison;
mod counts;
mod labels;
mod leakage;
mod metrics;
mod model;
mod overlap;
mod pool;
mod prediction;
mod prediction_files;
mod protocol;
pub(crate) mod rules;
mod summary;
mod svm;
mod units;
mod warnings;

pub(crate) use bootstrap::Interval;
use bootstrap::{bootstrap_intervals, sum_subject_counts};
pub use classes::{ClassEvaluation, evaluate_classes};
pub(crate) use comparison::{Comparison, Difference};
use counts::{ClassCounts, CountTable};
pub use labels::{Labels, Target};
pub(crate) use leakage::{Leak, LeakageCheck};
pub(crate) use metrics::{ConfusionMatrix, Metrics};
pub(crate) use model::{Model, ModelMetrics};
pub(crate) use overlap::{TrainingOverlap, TrainingSubjects};
pub use pool::Pool;
pub(crate) use prediction::Prediction;
pub(crate) use prediction_files::{FileComparison, compare_prediction_files};
pub use protocol::Protocol;
pub(crate) use summary::ClassSummary;
pub use svm::{ClassWeight, Gram, Hyperparameters, KernelKind, Multiclass, Trainer, predict_loso};
use svm::{HeldOutScores, INNER_FOLD_COUNT, MAX_INNER_SUBJECTS, Svm, Weighting};
pub(crate) use svm::{SearchResult, WorkerPool, format_convergence_warning};
pub(crate) use units::{UnitEvaluation, UnitScore, evaluate_units, select_units};
pub(crate) use warnings::{
    format_selection_bias_warning, format_skipped_warning, list_selection_keys, require_complete_data,
};
