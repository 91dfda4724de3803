//! The channels of the signal that the matched filter searches.

use std::sync::LazyLock;

use nalgebra::SVector;

use crate::action_units::{ACTION_UNITS, Sides};
use crate::imgproc::Point;
use crate::measurement::FaceSample;

/// One sample: the bilateral, right and left amplitude of each action unit, then the nuisance channels, then zero padding
/// for SIMD. All channels except the photometric error are in IPD.
pub(crate) type ChannelVector = SVector<f32, { (PHOTOMETRIC_ERROR_CHANNEL + 1).next_multiple_of(8) }>;
pub(crate) const AU_CHANNEL_COUNT: usize = {
    let (mut channel_count, mut unit_index) = (0, 0);
    while unit_index < ACTION_UNITS.len() {
        channel_count += get_searched_sides(unit_index).len();
        unit_index += 1;
    }
    channel_count
};
pub(crate) const EYELID_CHANNEL: usize = AU_CHANNEL_COUNT;
pub(crate) const ROTATION_CHANNELS: [usize; 2] = [AU_CHANNEL_COUNT + 1, AU_CHANNEL_COUNT + 2];
pub(crate) const POSITION_CHANNELS: [usize; 2] = [AU_CHANNEL_COUNT + 3, AU_CHANNEL_COUNT + 4];
pub(crate) const PHOTOMETRIC_ERROR_CHANNEL: usize = AU_CHANNEL_COUNT + 5;

const fn get_searched_sides(unit_index: usize) -> &'static [Sides] {
    match (ACTION_UNITS[unit_index].activation_threshold, ACTION_UNITS[unit_index].is_bilateral()) {
        (None, _) => &[],
        (_, false) => &[Sides::Both],
        (_, true) => &[Sides::Both, Sides::Right, Sides::Left],
    }
}

/// The action-unit index and the sides of each action-unit channel.
pub(crate) static CHANNEL_UNITS: LazyLock<Vec<(usize, Sides)>> = LazyLock::new(|| {
    (0..ACTION_UNITS.len())
        .flat_map(|unit_index| get_searched_sides(unit_index).iter().map(move |&sides| (unit_index, sides)))
        .collect()
});

/// Panics if the action unit has no activation threshold.
pub(crate) fn find_bilateral_channel(unit_index: usize) -> usize {
    CHANNEL_UNITS
        .iter()
        .position(|&(index, _)| index == unit_index)
        .expect("the action unit at unit_index has a channel")
}

/// `head_position` is the position of the head in the frame, in IPD.
pub(crate) fn build_channel_vector(
    get_activation: impl Fn(usize, Sides) -> f32,
    sample: &FaceSample,
    head_position: Point,
) -> ChannelVector {
    let amplitudes = CHANNEL_UNITS.iter().map(|&(unit_index, sides)| get_activation(unit_index, sides));
    let nuisance_values = [
        sample.eyelid_displacement,
        sample.head_rotation.re,
        sample.head_rotation.im,
        head_position.re,
        head_position.im,
        sample.photometric_error,
    ];
    ChannelVector::from_iterator(amplitudes.chain(nuisance_values).chain(std::iter::repeat(0.0)))
}
