//! The spotting metrics of the MEGC challenges.
//!
//! An event is a true positive if its intersection over union (IoU) with an unmatched annotation is at least 0.5.
//! `F1 = 2 TP / (2 TP + FP + FN)`, and `STRS = spotting F1 × recognition F1`.

use std::collections::BTreeSet;

use serde::ser::{Serialize, SerializeStruct, Serializer};

use crate::dataset::{ExpressionKind, normalize_name};

const MIN_IOU: f64 = 0.5;

/// An annotated or detected expression.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct LabeledInterval {
    pub onset: u64,
    pub offset: u64,
    pub kind: ExpressionKind,
    pub class: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Annotation {
    pub interval: LabeledInterval,
    /// The corresponding class among MEGC's three, such as `negative` for `disgust`.
    pub megc_class: Option<String>,
}

/// The annotations of one recording.
#[derive(Clone, Debug, Default)]
pub(crate) struct GroundTruth {
    pub annotations: Vec<Annotation>,
    /// The expressions that the task excludes. Detecting one is neither a true nor a false positive.
    pub excluded: Vec<LabeledInterval>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct DetectionCounts {
    pub true_positives: usize,
    pub false_positives: usize,
    pub false_negatives: usize,
}

/// Metrics accumulated over recordings.
#[derive(Clone, Debug, Default)]
pub(crate) struct SpottingMetrics {
    /// Matched regardless of the expression kind.
    pub any_kind: DetectionCounts,
    /// Each matched within its kind.
    pub micro_counts: DetectionCounts,
    pub macro_counts: DetectionCounts,
    /// All annotated micro-expressions, and the pairs of detection and annotation that match.
    micro_annotations: Vec<Annotation>,
    matches: Vec<(LabeledInterval, Annotation)>,
    /// The classes that any event was given.
    predicted_classes: BTreeSet<String>,
}

impl LabeledInterval {
    /// The intersection over union, in frames.
    fn iou(&self, other: &Self) -> f64 {
        let count_frames = |first: u64, last: u64| (last + 1).saturating_sub(first) as f64;
        count_frames(self.onset.max(other.onset), self.offset.min(other.offset))
            / count_frames(self.onset.min(other.onset), self.offset.max(other.offset))
    }
}

impl DetectionCounts {
    /// Adds one recording's events of a `kind`, or of any. Returns each true positive with its annotation.
    fn add(
        &mut self,
        events: &[LabeledInterval],
        ground_truth: &GroundTruth,
        kind: Option<ExpressionKind>,
    ) -> Vec<(LabeledInterval, Annotation)> {
        let matches_kind = |interval: &LabeledInterval| kind.is_none_or(|kind| kind == interval.kind);
        let mut unmatched: Vec<_> =
            ground_truth.annotations.iter().filter(|annotation| matches_kind(&annotation.interval)).collect();
        let mut matches = Vec::new();
        for event in events.iter().filter(|event| matches_kind(event)) {
            match unmatched.iter().position(|annotation| annotation.interval.iou(event) >= MIN_IOU) {
                Some(match_index) => matches.push((event.clone(), unmatched.remove(match_index).clone())),
                None if ground_truth.excluded.iter().any(|interval| interval.iou(event) >= MIN_IOU) => {}
                None => self.false_positives += 1,
            }
        }
        self.true_positives += matches.len();
        self.false_negatives += unmatched.len();
        matches
    }

    pub(crate) fn annotation_count(&self) -> usize {
        self.true_positives + self.false_negatives
    }

    pub(crate) fn f1(&self) -> f64 {
        2.0 * self.true_positives as f64
            / (self.annotation_count() + self.true_positives + self.false_positives).max(1) as f64
    }
}

impl Serialize for DetectionCounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("DetectionCounts", 4)?;
        fields.serialize_field("true_positives", &self.true_positives)?;
        fields.serialize_field("false_positives", &self.false_positives)?;
        fields.serialize_field("false_negatives", &self.false_negatives)?;
        fields.serialize_field("f1", &self.f1())?;
        fields.end()
    }
}

impl SpottingMetrics {
    /// Adds one recording.
    pub(crate) fn add(&mut self, mut events: Vec<LabeledInterval>, ground_truth: &GroundTruth) {
        events.sort();
        self.any_kind.add(&events, ground_truth, None);
        self.macro_counts.add(&events, ground_truth, Some(ExpressionKind::Macro));
        self.matches.extend(self.micro_counts.add(&events, ground_truth, Some(ExpressionKind::Micro)));
        let is_micro = |annotation: &&Annotation| annotation.interval.kind == ExpressionKind::Micro;
        self.micro_annotations.extend(ground_truth.annotations.iter().filter(is_micro).cloned());
        self.predicted_classes.extend(events.iter().filter_map(|event| event.class.as_deref()).map(normalize_name));
    }

    /// Disables the recognition metrics.
    pub(crate) fn clear_predicted_classes(&mut self) {
        self.predicted_classes.clear();
    }

    /// The sum of the micro- and macro-expression counts.
    pub(crate) fn total_counts(&self) -> DetectionCounts {
        let (lhs, rhs) = (self.micro_counts, self.macro_counts);
        DetectionCounts {
            true_positives: lhs.true_positives + rhs.true_positives,
            false_positives: lhs.false_positives + rhs.false_positives,
            false_negatives: lhs.false_negatives + rhs.false_negatives,
        }
    }

    /// Returns the MEGC class instead of the annotated one if the method predicts MEGC's classes.
    fn get_true_class(&self, Annotation { interval, megc_class }: &Annotation) -> Option<String> {
        let label = normalize_name(interval.class.as_ref()?);
        let is_megc = ["negative", "positive"].into_iter().any(|class| self.predicted_classes.contains(class));
        megc_class.clone().filter(|_| is_megc && !self.predicted_classes.contains(&label)).or(Some(label))
    }

    /// On the micro-expressions that were found: the harmonic mean of macro precision and macro recall. Both are means
    /// over all annotated classes, so one that was never found counts as zero.
    pub(crate) fn recognition_f1(&self) -> Option<f64> {
        let classes: BTreeSet<String> =
            self.micro_annotations.iter().filter_map(|annotation| self.get_true_class(annotation)).collect();
        let get_class_pair = |(event, annotation): &(LabeledInterval, Annotation)| {
            Some([self.get_true_class(annotation)?, normalize_name(event.class.as_deref().unwrap_or_default())])
        };
        let pairs: Vec<[String; 2]> = self.matches.iter().filter_map(get_class_pair).collect();
        let compute_correct_fraction = |class: &String, side: usize| {
            let pairs = pairs.iter().filter(|pair| pair[side] == *class);
            pairs.clone().filter(|[expected, predicted]| expected == predicted).count() as f64
                / pairs.count().max(1) as f64
        };
        let [recall, precision] = [0, 1].map(|side| {
            classes.iter().map(|class| compute_correct_fraction(class, side)).sum::<f64>() / classes.len() as f64
        });
        let is_scored = !classes.is_empty() && !self.predicted_classes.is_empty();
        is_scored.then(|| 2.0 * precision * recall / (precision + recall).max(f64::MIN_POSITIVE))
    }

    /// The spot-then-recognise score.
    pub(crate) fn strs(&self) -> Option<f64> {
        self.recognition_f1().map(|recognition| recognition * self.micro_counts.f1())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_interval(onset: u64, offset: u64, class: &str) -> LabeledInterval {
        LabeledInterval { onset, offset, kind: ExpressionKind::Micro, class: Some(class.into()) }
    }

    #[test]
    fn iou_includes_both_endpoints() {
        let pairs = [[(1, 10), (6, 10)], [(1, 4), (5, 9)], [(3, 3), (3, 3)]];
        let ious = pairs.map(|[lhs, rhs]| create_interval(lhs.0, lhs.1, "").iou(&create_interval(rhs.0, rhs.1, "")));
        assert_eq!(ious, [0.5, 0.0, 1.0]);
    }

    #[test]
    fn strs_is_spotting_f1_times_recognition_f1() {
        let create_intervals = |classes: &[&str]| {
            Vec::from_iter(
                classes.iter().zip(0..).map(|(class, index)| create_interval(10 * index, 10 * index + 5, class)),
            )
        };
        let annotations = create_intervals(&["a", "a", "b", "b", "c"])
            .into_iter()
            .map(|interval| Annotation { interval, megc_class: None });
        let mut score = SpottingMetrics::default();
        let ground_truth = GroundTruth { annotations: annotations.collect(), excluded: Vec::new() };
        score.add(create_intervals(&["a", "b", "b", "B"]), &ground_truth);
        let (precision, recall) = ((1.0 + 2.0 / 3.0) / 3.0, 1.5 / 3.0);
        assert!((score.strs().unwrap() - 8.0 / 9.0 * 2.0 * precision * recall / (precision + recall)).abs() < 1e-12);
    }
}
