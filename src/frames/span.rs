//! The frame numbers of one expression.

/// `start <= onset < apex <= offset <= end`.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Span {
    /// The first frame to read, in which the face is detected.
    pub start: u64,
    pub onset: u64,
    pub apex: u64,
    pub offset: u64,
    /// The last frame that may be read. A video is treated as unbounded until decoding reaches its end.
    pub end: u64,
    pub fps: f64,
    /// Whether the `onset` frame shows the peak and the `apex` frame the neutral face, so that the expression is the
    /// time-reversed motion.
    pub is_reversed: bool,
}

impl Span {
    /// The onset, apex and offset of the expression, with `is_reversed` applied.
    pub fn frames(&self) -> [u64; 3] {
        if self.is_reversed { [self.apex, self.onset, self.offset] } else { [self.onset, self.apex, self.offset] }
    }
}
