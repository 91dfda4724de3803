use morf::internal::dataset::ClipId;
use morf::internal::evaluation::{
    self, ClassEvaluation, ClassWeight, Gram, Labels, Multiclass, Pool, Protocol, Target, Trainer, predict_loso,
};
use morf::internal::features::{Columns, FeatureTable, Row};
use morf::internal::imgproc::math::argmax;
use morf::internal::progress::NoProgress;
use morf::internal::study::{Study, Trial};
use proptest::prelude::*;

use crate::create_seeded_config;

const CLASS_COUNT: usize = 3;
const CLIPS_PER_SUBJECT: usize = 9;
const FEATURE_COUNT: usize = 12;

/// Generates balanced classes with uniform random features, plus `signal` in one column per class.
fn generate_table(seed: u64, subject_count: usize, signal: f32) -> FeatureTable {
    let mut rng = fastrand::Rng::with_seed(seed);
    let clips = 0..subject_count * CLIPS_PER_SUBJECT;
    let create_row = |clip: usize| {
        let id = ClipId::new("", &format!("s{}", clip / CLIPS_PER_SUBJECT), &clip.to_string());
        Row::new(id, &format!("class{}", clip % CLASS_COUNT))
    };
    let cells = clips.clone().flat_map(|clip| (0..FEATURE_COUNT).map(move |column| column == clip % CLASS_COUNT));
    let values = cells.map(|is_class_column| rng.f32() + if is_class_column { signal } else { 0.0 }).collect();
    FeatureTable::new(
        Columns::from_names((0..FEATURE_COUNT).map(|column| format!("f{column}")).collect()),
        clips.map(create_row).collect(),
        values,
        None,
    )
    .unwrap()
}

fn evaluate_loso(table: &FeatureTable, settings: &evaluation::Hyperparameters) -> ClassEvaluation {
    evaluation::evaluate_classes(
        &Pool::join(vec![("table".into(), table.clone())]).unwrap(),
        Protocol::Loso,
        settings,
        &NoProgress,
    )
    .unwrap()
}

fn generate_hyperparameters() -> impl Strategy<Value = evaluation::Hyperparameters> {
    (any::<[bool; 4]>(), 2..=3_u32).prop_map(|([is_one_vs_one, is_balanced, constant, is_gaussian], degree)| {
        evaluation::Hyperparameters {
            kernel: if is_gaussian { evaluation::KernelKind::Gaussian } else { evaluation::KernelKind::Polynomial },
            multiclass: if is_one_vs_one { Multiclass::OneVsOne } else { Multiclass::OneVsAll },
            class_weight: if is_balanced { ClassWeight::Balanced } else { ClassWeight::None },
            constant: f32::from(constant),
            degree,
            ..Default::default()
        }
    })
}

proptest! {
    #![proptest_config(create_seeded_config(10))]

    #[test]
    fn held_out_labels_do_not_affect_predictions(seed: u64, subject in 0..6_usize, settings in generate_hyperparameters()) {
        let (original, mut rng) = (generate_table(seed, 6, 0.5), fastrand::Rng::with_seed(seed));
        let subject_rows = subject * CLIPS_PER_SUBJECT..(subject + 1) * CLIPS_PER_SUBJECT;
        let mut relabelled = original.clone();
        relabelled.rows[subject_rows.clone()].iter_mut().for_each(|row| row.label = format!("class{}", rng.usize(..CLASS_COUNT)));
        // The features of the subject's other clips must not affect the predictions either.
        relabelled.values.row_mut(subject_rows.start).fill(50.0);
        let [before, after] = [original, relabelled].map(|table| evaluate_loso(&table, &settings).predictions);
        for clip in subject_rows.skip(1) {
            prop_assert_eq!((&before[clip].prediction.predicted, &before[clip].prediction.scores), (&after[clip].prediction.predicted, &after[clip].prediction.scores));
        }
    }

    #[test]
    fn search_solver_matches_linfa(seed: u64, settings in generate_hyperparameters()) {
        let table = generate_table(seed, 8, 0.6);
        let labels = Labels::for_loso(&table.rows, Target::Classes).unwrap();
        let (_, search_predictions) = predict_loso(&Gram::new(labels.reorder_rows(table.values.view()).view(), &table.columns.blocks, &settings), &labels, &settings);
        let trainer = Trainer::new(table.values.view(), &table.columns.blocks, &labels, &settings).unwrap();
        let linfa_predictions: Vec<usize> = trainer.cross_validate(&labels.list_loso_folds(), &NoProgress).unwrap().scores.iter().map(argmax).collect();
        // An ill-conditioned SVM reuses the search solver's solution, which would make the comparison vacuous.
        prop_assert!(trainer.linfa_fit_count() >= 6 * CLASS_COUNT, "linfa-svm fitted {} machines", trainer.linfa_fit_count());
        prop_assert!(search_predictions.iter().zip(&linfa_predictions).filter(|(search_predictions, linfa_predictions)| search_predictions != linfa_predictions).count() <= 1);
        prop_assert!(10 * linfa_predictions.iter().zip(&labels.class_indices).filter(|(linfa_predictions, truth)| linfa_predictions == truth).count() > 6 * linfa_predictions.len());
    }

    #[test]
    fn solver_matches_linfa_in_single_and_double_precision(seed: u64, cost in prop::sample::select(&[1.0, 1e4])) {
        // Nearly identical rows drive the dual coefficients to their upper bound C.
        let mut table = generate_table(seed, 4, 0.6);
        table.values += if cost > 1.0 { 10.0 } else { 0.0 };
        let (labels, settings) = (Labels::for_loso(&table.rows, Target::Classes).unwrap(), evaluation::Hyperparameters { costs: vec![cost], ..Default::default() });
        let gram = Gram::new(labels.reorder_rows(table.values.view()).view(), &table.columns.blocks, &settings);
        prop_assert_eq!(predict_loso(&gram, &labels, &settings).1, evaluate_loso(&table, &settings).predicted);
    }

    #[test]
    fn scores_are_invariant_to_row_order(seed: u64) {
        let (original, mut order) = (generate_table(seed, 5, 0.4), Vec::from_iter(0..5 * CLIPS_PER_SUBJECT));
        fastrand::Rng::with_seed(seed).shuffle(&mut order);
        let mut shuffled = original.clone();
        shuffled.select_rows(&order);
        let [before, after] = [original, shuffled].map(|table| evaluate_loso(&table, &Default::default()));
        prop_assert_eq!(before.summary.interval, after.summary.interval);
        for (index, &clip) in order.iter().enumerate() {
            prop_assert_eq!(&before.predictions[clip].prediction.scores, &after.predictions[index].prediction.scores);
        }
    }
}

#[test]
fn descriptor_weights_are_scale_invariant() {
    let mut fused = generate_table(1, 5, 0.5);
    fused.columns = Columns::from_names(
        (0..FEATURE_COUNT).map(|bin| format!("{}_r0_c0_o{bin}", if bin < 4 { "woof" } else { "refined" })).collect(),
    );
    let mut rescaled = fused.clone();
    rescaled.values.slice_mut(ndarray::s![.., 4..]).mapv_inplace(|value| 1024.0 * value);
    let [before, after] = [fused, rescaled].map(|table| evaluate_loso(&table, &Default::default()).predicted);
    assert_eq!(before, after);
}

#[test]
fn nested_accuracy_is_unbiased_on_random_labels() {
    let (mut nested, mut optimistic, study_count) = (0.0, 0.0, 5);
    for study in 0..study_count {
        let (mut rows, classifier) = (generate_table(0, 8, 0.0).rows, evaluation::Hyperparameters::default());
        let mut shuffled: Vec<_> = rows.iter().map(|row| row.label.clone()).collect();
        fastrand::Rng::with_seed(study).shuffle(&mut shuffled);
        rows.iter_mut().zip(shuffled).for_each(|(row, label)| row.label = label);
        let labels = Labels::for_loso(&rows, Target::Classes).unwrap();
        let run_trial = |setting| {
            Trial::run(
                Default::default(),
                generate_table(100 * study + setting, 8, 0.0).values.view(),
                &labels,
                &classifier,
            )
        };
        let study = Study { trials: (0..40).map(run_trial).collect(), labels, costs: classifier.costs };
        let selection = study.select(|_| true);
        nested += selection.nested.scores.accuracy / study_count as f64;
        optimistic += selection.optimistic.scores.accuracy / study_count as f64;
    }
    assert!((nested - 1.0 / 3.0).abs() < 0.06, "nested {nested}");
    assert!(optimistic > 1.0 / 3.0 + 0.1, "optimistic {optimistic}");
}

#[test]
fn many_subjects_are_grouped_into_folds_with_warning() {
    let evaluation = evaluate_loso(
        &generate_table(1, 72, 2.0),
        &evaluation::Hyperparameters { costs: vec![1.0, 10.0], ..Default::default() },
    );
    assert!(evaluation.warnings.iter().any(|warning| warning.contains("10 folds")));
    assert_eq!(evaluation.summary.scores.accuracy, 1.0);
}
