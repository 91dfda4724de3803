//! Cluster bootstrap intervals and paired permutation tests. The unit is the subject, whose clips are not independent.

use serde::{Deserialize, Serialize};

use super::{CountTable, Metrics};

const RESAMPLE_COUNT: usize = 2000;
/// With up to 13 subjects, all permutations are enumerated instead.
const PERMUTATION_COUNT: usize = 10_000;

/// A 95% confidence interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval<T = Metrics> {
    pub low: T,
    pub high: T,
}

/// The percentile interval of each of `statistics` over resampled subjects. `None` for a single subject.
pub(crate) fn bootstrap_intervals(
    subject_count: usize,
    statistics: impl Fn(&[usize]) -> Vec<f64>,
) -> Option<Vec<Interval<f64>>> {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut draw =
        |_| statistics(&Vec::from_iter((0..subject_count).map(|_| rng.u32(..subject_count as u32) as usize)));
    let replicates: Vec<Vec<f64>> = (subject_count > 1).then(|| (0..RESAMPLE_COUNT).map(&mut draw).collect())?;
    let percentile_interval = |statistic: usize| {
        let mut values: Vec<f64> = replicates.iter().map(|draw| draw[statistic]).collect();
        values.sort_unstable_by(f64::total_cmp);
        Interval { low: values[RESAMPLE_COUNT / 40], high: values[RESAMPLE_COUNT - 1 - RESAMPLE_COUNT / 40] }
    };
    Some((0..replicates[0].len()).map(percentile_interval).collect())
}

pub(crate) fn sum_subject_counts(by_subject: &[CountTable], sampled_subjects: &[usize]) -> CountTable {
    CountTable::sum(sampled_subjects.iter().map(|&subject| &by_subject[subject]))
}

fn bootstrap_metrics(subject_count: usize, compute_metrics: impl Fn(&[usize]) -> Metrics) -> Option<Interval> {
    let intervals =
        bootstrap_intervals(subject_count, |sampled_subjects| compute_metrics(sampled_subjects).values().into())?;
    let collect_bound = |get_bound: fn(&Interval<f64>) -> f64| {
        Metrics::from_values(std::array::from_fn(|metric_index| get_bound(&intervals[metric_index])))
    };
    Some(Interval { low: collect_bound(|interval| interval.low), high: collect_bound(|interval| interval.high) })
}

pub(crate) fn compute_interval(by_subject: &[CountTable]) -> Option<Interval> {
    bootstrap_metrics(by_subject.len(), |sampled_subjects| sum_subject_counts(by_subject, sampled_subjects).scores())
}

/// The interval of the metrics of `lhs` minus those of `rhs`, on the same resamples.
pub(crate) fn compute_difference_interval(lhs: &[CountTable], rhs: &[CountTable]) -> Option<Interval> {
    bootstrap_metrics(lhs.len(), |sampled_subjects| {
        sum_subject_counts(lhs, sampled_subjects).scores().subtract(&sum_subject_counts(rhs, sampled_subjects).scores())
    })
}

/// The two-sided p-value of the difference in macro F1, from swapping each subject's predictions between the methods.
pub(crate) fn compute_p_value(lhs: &[CountTable], rhs: &[CountTable]) -> f64 {
    let compute_statistic = |swap_mask: &[bool]| {
        let [a, b] = [false, true].map(|side| {
            let group = lhs
                .iter()
                .zip(rhs)
                .zip(swap_mask)
                .map(|((lhs, rhs), &is_swapped)| if is_swapped == side { lhs } else { rhs });
            CountTable::sum(group).scores().macro_f1
        });
        (a - b).abs()
    };
    let (subject_count, mut rng) = (lhs.len(), fastrand::Rng::with_seed(0));
    let exact_count =
        1_usize.checked_shl(subject_count as u32).filter(|&permutation_count| permutation_count <= PERMUTATION_COUNT);
    // Permutation 0 is the identity, so the p-value is never zero.
    let mut build_swap_mask =
        |permutation: usize| -> Vec<bool> {
            (0..subject_count)
                .map(|subject| {
                    if exact_count.is_some() {
                        (permutation >> subject) & 1 == 1
                    } else {
                        permutation > 0 && rng.bool()
                    }
                })
                .collect()
        };
    let (observed, permutation_count) =
        (compute_statistic(&build_swap_mask(0)), exact_count.unwrap_or(PERMUTATION_COUNT));
    (0..permutation_count)
        .filter(|&permutation| compute_statistic(&build_swap_mask(permutation)) >= observed - 1e-12)
        .count() as f64
        / permutation_count as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Five clips per subject. Only those of the first `correct_subjects` are correct, so accuracy is binomial.
    fn build_counts(correct_subjects: usize, subject_count: usize) -> Vec<CountTable> {
        (0..subject_count)
            .map(|subject| CountTable::new(2, [([0], [usize::from(subject >= correct_subjects)]); 5]))
            .collect()
    }

    #[test]
    fn bootstrap_interval_matches_binomial_quantiles() {
        let assert_near = |interval: Option<Interval>, expected: [f64; 2]| {
            let Interval { low, high } = interval.unwrap();
            assert!((low.accuracy - expected[0]).abs() < 0.011 && (high.accuracy - expected[1]).abs() < 0.011);
        };
        assert_near(compute_interval(&build_counts(50, 100)), [0.40, 0.60]);
        // Paired, only the ten subjects on whom two methods differ count.
        assert_near(compute_difference_interval(&build_counts(60, 100), &build_counts(50, 100)), [0.05, 0.16]);
    }

    #[test]
    fn permutation_test_matches_sign_test() {
        assert_eq!(compute_p_value(&build_counts(10, 12), &build_counts(4, 12)), 2.0 / 64.0);
    }

    #[test]
    fn false_positive_rate_is_near_five_percent() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut is_significant = |_: &usize| {
            // The accuracy varies between subjects.
            let mut simulate_subject = |_| {
                let accuracy = 0.4 + 0.5 * rng.f64();
                CountTable::new(
                    3,
                    Vec::from_iter((0..9).map(|clip| ([clip % 3], [(clip + usize::from(rng.f64() > accuracy)) % 3]))),
                )
            };
            let [a, b] = [(); 2].map(|()| Vec::from_iter((0..10).map(&mut simulate_subject)));
            compute_p_value(&a, &b) < 0.05
        };
        assert!((12..=30).contains(&(0..400).filter(&mut is_significant).count()));
    }
}
