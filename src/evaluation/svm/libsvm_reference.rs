//! Compares both solvers with libsvm. The SMO solver selects the rows for linfa-svm, so their agreement is not
//! independent.

use ndarray::Array2;
use serde::Deserialize;

use super::fold::Fold;
use super::kernel::KernelMatrix;
use super::{Hyperparameters, Labels, SearchResult, Trainer};
use crate::features::ColumnBlock;

#[derive(Deserialize)]
struct Reference {
    features: Vec<Vec<f32>>,
    classes: Vec<usize>,
    /// The index of the first test row.
    #[serde(rename = "first_tested")]
    test_start: usize,
    cases: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    settings: Hyperparameters,
    /// One-vs-all decision values at the last cost, by class and then by test row.
    decisions: Vec<Vec<f64>>,
}

#[test]
fn both_solvers_match_libsvm_decision_values() {
    let Reference { features, classes, test_start, cases } =
        serde_json::from_str(include_str!("../../../tests/fixtures/libsvm.json")).unwrap();
    let (rows, columns) = (features.len(), 0..features[0].len());
    let values = Array2::from_shape_vec((rows, columns.end), features.concat()).unwrap();
    let labels = Labels {
        input_indices: (0..rows).collect(),
        class_indices: classes,
        subject_indices: (0..rows).map(|row| usize::from(row >= test_start)).collect(),
        classes: vec![String::new(); 3],
        subjects: vec![String::new(); 2],
    };
    assert_eq!(cases.len(), 12);
    for Case { settings, decisions } in cases {
        let mut trainer = Trainer::new(
            values.view(),
            &[ColumnBlock { columns: columns.clone(), descriptor: "other" }],
            &labels,
            &settings,
        )
        .unwrap();
        // Forces linfa-svm for slowly converging problems too.
        trainer.max_linfa_iterations_per_row = 1_000_000;
        let (fold, mut buffer) = (Fold::new(&trainer.gram, &labels, &settings, &[1], 0), KernelMatrix::default());
        let (matrix, svm) = (
            fold.build_matrix(&mut buffer),
            trainer
                .fit(&[1], &[SearchResult { cost_index: settings.costs.len() - 1, weighting: 0, correct_count: 0 }])
                .unwrap(),
        );
        assert_eq!(trainer.linfa_fit_count(), fold.problems.len(), "{settings:?}");
        for (&problem, expected) in fold.problems.iter().zip(decisions) {
            let solver = fold.solve(matrix, problem, &settings.costs, |_| ());
            for (row, expected) in (test_start..).zip(expected) {
                let actual = [solver.decision(row).into(), svm.scores(trainer.row(row))[problem.positive].unwrap()];
                assert!(
                    actual.iter().all(|actual| (actual - expected).abs() < 0.005),
                    "{settings:?}: {actual:?} for {expected}"
                );
            }
        }
    }
}
