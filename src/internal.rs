//! The items that morf's own binary, tests and benchmarks use. It is no part of the library, and changes without notice.

pub use crate::cli::main;

pub mod evaluation {
    pub use crate::evaluation::{
        ClassEvaluation, ClassWeight, Gram, Hyperparameters, KernelKind, Labels, Multiclass, Pool, Protocol, Target,
        Trainer, evaluate_classes, predict_loso,
    };
}
pub mod config {
    pub use crate::config::Config;
}
pub mod dataset {
    pub use crate::dataset::{ClipId, FrameDirectory, FrameSource};
}
pub mod demo {
    pub use crate::demo::{Emotion, Expression, SyntheticFace, SyntheticVideo};
}
pub mod descriptor {
    pub use crate::descriptor::{Description, Descriptor, LbpTop, Morf, Refined, morf};
}
pub mod face {
    pub use crate::face::{
        AnchorTracker, Crop, CropImages, Cropper, FaceLandmarker, FaceMap, FaceSampler, FaceSelector, FaceTracker,
        FrameSink, Framing, Landmarks, Mode, Resolution, RoiPyramid, Subject, TrackedFrame, VisibleRegion,
    };
}
pub mod features {
    pub use crate::features::{Columns, FeatureTable, Row};
}
pub mod frames {
    pub use crate::frames::{Frame, Reader, ReaderOptions, Span};
}
pub mod motion {
    pub use crate::motion::{PhaseFlowEstimator, riesz, tv_l1};
}
pub mod imgproc {
    pub use crate::imgproc::{
        Affine, Field, Plane, Point, Rect, Size, blur, gaussian_taps, gradient, math, median_5x5, reduce,
        scaled_binomial_taps, subtract_expanded, warp, warp_by_flow,
    };
}
pub mod progress {
    pub use crate::progress::NoProgress;
}
pub mod study {
    pub use crate::study::{Study, Trial};
}
pub mod measurement {
    pub use crate::measurement::locate_landmarks;
}
