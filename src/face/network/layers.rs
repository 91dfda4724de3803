//! The layers of MediaPipe's face networks, on channels-last feature maps.
//!
//! The networks are small, and most of their layers are depthwise or 1x1. General runtimes store each channel as a
//! plane, and take several times as long on those layers.

use multiversion::multiversion;

use crate::imgproc::math::max;
use crate::imgproc::{AlignedBuffer, Size};

pub(crate) const LANES: usize = 16;
/// Pixels per block of a dense convolution, chosen so that the accumulators stay in registers.
const BLOCK_PIXELS: usize = 8;

pub(crate) type Lanes = [f32; LANES];

/// A tensor in height, width, channel order.
#[derive(Default)]
pub(crate) struct FeatureMap {
    pub size: Size,
    pub channels: usize,
    pub values: AlignedBuffer,
}

impl FeatureMap {
    /// The number of values per pixel: `channels`, zero-padded to a multiple of `LANES`.
    pub(crate) fn padded_channel_count(channels: usize) -> usize {
        channels.next_multiple_of(LANES)
    }

    fn pixel_stride(&self) -> usize {
        self.values.len() / self.size.area()
    }

    /// The values are unspecified afterwards.
    pub(crate) fn reshape(&mut self, size: Size, channels: usize, pixel_stride: usize) {
        (self.size, self.channels) = (size, channels);
        self.values.reshape(size.area() * pixel_stride);
    }

    /// The values without the channel padding.
    pub(crate) fn unpadded_values(&self) -> impl Iterator<Item = f32> {
        self.values.chunks(self.pixel_stride()).flat_map(|pixel| &pixel[..self.channels]).copied()
    }

    /// Zero-pads the top, left, bottom and right.
    fn pad(&self, [top, left, bottom, right]: [usize; 4], out: &mut Self) {
        let (pixel_stride, Size { width, height }) = (self.pixel_stride(), self.size);
        out.reshape(Size::new(left + width + right, top + height + bottom), self.channels, pixel_stride);
        let mut end = 0;
        for (row, y) in self.values.chunks(width * pixel_stride).zip(top..) {
            let start = (y * out.size.width + left) * pixel_stride;
            out.values[end..start].fill(0.0);
            end = start + row.len();
            out.values[start..end].copy_from_slice(row);
        }
        out.values[end..].fill(0.0);
    }
}

pub(crate) struct Convolution {
    pub kernel_size: Size,
    pub stride: usize,
    pub pads: [usize; 4],
    /// `None` for a 3x3 depthwise convolution.
    pub input_channels: Option<usize>,
    pub output_channels: usize,
    /// Indexed by output vector, then tap, then input channel.
    pub weights: Vec<Lanes>,
    pub biases: Vec<Lanes>,
}

impl Convolution {
    /// `None` if `input` has the wrong number of channels or is smaller than the kernel.
    pub(crate) fn apply(&self, input: &FeatureMap, padded: &mut FeatureMap, out: &mut FeatureMap) -> Option<()> {
        (input.channels == self.input_channels.unwrap_or(self.output_channels)).then_some(())?;
        let input = if self.pads == [0; 4] {
            input
        } else {
            input.pad(self.pads, padded);
            padded
        };
        let output_length =
            |length: usize, kernel_size: usize| Some(length.checked_sub(kernel_size)? / self.stride + 1);
        let size = Size::new(
            output_length(input.size.width, self.kernel_size.width)?,
            output_length(input.size.height, self.kernel_size.height)?,
        );
        out.reshape(size, self.output_channels, FeatureMap::padded_channel_count(self.output_channels));
        let (column_stride, row_stride) = (input.pixel_stride(), input.pixel_stride() * input.size.width);
        let tap_offsets: Vec<usize> =
            self.kernel_size.positions().map(|(x, y)| x * column_stride + y * row_stride).collect();
        let mut window_offsets = Vec::with_capacity(size.area());
        (0..size.height).for_each(|y| {
            window_offsets.extend((0..size.width).map(|x| (x * column_stride + y * row_stride) * self.stride))
        });
        let filter = if self.input_channels.is_some() { convolve_dense } else { convolve_depthwise };
        filter(self, input, &window_offsets, &tap_offsets, out.values.as_chunks_mut().0);
        Some(())
    }
}

/// `window_offsets` holds the input offset of each output pixel, and `tap_offsets` are relative to that.
#[multiversion(targets = "simd")]
fn convolve_dense(
    layer: &Convolution,
    input: &FeatureMap,
    window_offsets: &[usize],
    tap_offsets: &[usize],
    out: &mut [Lanes],
) {
    let (channels, vector_count) = (input.channels, layer.biases.len());
    for (window_offsets, out) in window_offsets.chunks(BLOCK_PIXELS).zip(out.chunks_mut(BLOCK_PIXELS * vector_count)) {
        let mut starts = [window_offsets[0]; BLOCK_PIXELS];
        starts.iter_mut().zip(window_offsets).for_each(|(start, window_offset)| *start = *window_offset);
        for (vector, weights) in layer.weights.chunks(tap_offsets.len() * channels).enumerate() {
            let mut sums = [layer.biases[vector]; BLOCK_PIXELS];
            for (tap, weights) in tap_offsets.iter().zip(weights.chunks_exact(channels)) {
                let mut pixels = [&input.values[..weights.len()]; BLOCK_PIXELS];
                for pixel in 0..BLOCK_PIXELS {
                    pixels[pixel] = &input.values[starts[pixel] + tap..][..weights.len()];
                }
                for (channel, weights) in weights.iter().enumerate() {
                    for pixel in 0..BLOCK_PIXELS {
                        sums[pixel] = multiply_add(sums[pixel], *weights, [pixels[pixel][channel]; LANES]);
                    }
                }
            }
            for (out, sums) in out.chunks_mut(vector_count).zip(sums) {
                out[vector] = sums;
            }
        }
    }
}

#[multiversion(targets = "simd")]
fn convolve_depthwise(
    layer: &Convolution,
    input: &FeatureMap,
    window_offsets: &[usize],
    tap_offsets: &[usize],
    out: &mut [Lanes],
) {
    let (pixels, vector_count) = (input.values.as_chunks::<LANES>().0, layer.biases.len());
    let (row_stride, length) = (tap_offsets[3] / LANES, 2 * vector_count + 1);
    for (vector, (&biases, &weights)) in layer.biases.iter().zip(layer.weights.as_chunks::<9>().0).enumerate() {
        for (window_offset, out) in window_offsets.iter().zip(out.chunks_exact_mut(vector_count)) {
            let mut sums = [biases, [0.0; LANES], [0.0; LANES]];
            for y in 0..3 {
                let row = &pixels[window_offset / LANES + vector + y * row_stride..][..length];
                sums[0] = multiply_add(sums[0], weights[3 * y], row[0]);
                sums[1] = multiply_add(sums[1], weights[3 * y + 1], row[vector_count]);
                sums[2] = multiply_add(sums[2], weights[3 * y + 2], row[length - 1]);
            }
            out[vector] = multiply_add(multiply_add(sums[0], sums[1], [1.0; LANES]), sums[2], [1.0; LANES]);
        }
    }
}

#[inline(always)]
fn multiply_add(mut sums: Lanes, a: Lanes, b: Lanes) -> Lanes {
    for lane in 0..LANES {
        sums[lane] += a[lane] * b[lane];
    }
    sums
}

/// Multiplies negative values by their channel's slope. With empty `slopes` it is a ReLU.
#[multiversion(targets = "simd")]
pub fn apply_prelu(feature_map: &mut FeatureMap, slopes: &[Lanes]) {
    let slopes = if slopes.is_empty() { &[[0.0; LANES]] } else { slopes };
    for (values, slopes) in feature_map.values.as_chunks_mut::<LANES>().0.iter_mut().zip(slopes.iter().cycle()) {
        let (inputs, slopes) = (*values, *slopes);
        for lane in 0..LANES {
            values[lane] = if inputs[lane] < 0.0 { inputs[lane] * slopes[lane] } else { inputs[lane] };
        }
    }
}

/// `sum += term`. If `term` has fewer channels, it is zero-padded.
#[multiversion(targets = "simd")]
pub fn add_residual(sum: &mut FeatureMap, term: &FeatureMap) {
    let (sum_stride, term_stride) = (sum.pixel_stride(), term.pixel_stride());
    let (sum_stride, term_stride) =
        if sum_stride == term_stride { (sum.values.len(), term.values.len()) } else { (sum_stride, term_stride) };
    for (sum, term) in sum.values.chunks_mut(sum_stride).zip(term.values.chunks(term_stride)) {
        sum.iter_mut().zip(term).for_each(|(sum, term)| *sum += term);
    }
}

/// 2x2 max pooling with stride 2.
#[multiversion(targets = "simd")]
pub fn max_pool(input: &FeatureMap, out: &mut FeatureMap) {
    let (pixel_stride, size) = (input.pixel_stride(), Size::new(input.size.width / 2, input.size.height / 2));
    out.reshape(size, input.channels, pixel_stride);
    let pixel = |x: usize, y: usize| &input.values[(y * input.size.width + x) * pixel_stride..][..pixel_stride];
    for ((x, y), out) in size.positions().zip(out.values.chunks_mut(pixel_stride)) {
        let [a, b, c, d] = [(0, 0), (1, 0), (0, 1), (1, 1)].map(|(dx, dy)| pixel(2 * x + dx, 2 * y + dy));
        for channel in 0..pixel_stride {
            out[channel] = max(max(a[channel], b[channel]), max(c[channel], d[channel]));
        }
    }
}
