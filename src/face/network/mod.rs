//! Inference of a face network on a square patch of a frame.

mod layers;
mod onnx;

use std::cell::RefCell;
use std::path::Path;

use anyhow::{Context, Result};

use self::layers::{Convolution, FeatureMap, Lanes};
use crate::imgproc::Plane;

thread_local! {
    /// Released feature maps. Allocating new ones would cost as much as computing their values.
    static BUFFER_POOL: RefCell<Vec<FeatureMap>> = RefCell::default();
}

pub(crate) struct Network {
    nodes: Vec<Node>,
    /// Each output is the concatenation of the tensors with these indices.
    outputs: [Vec<usize>; 2],
}

/// Tensor 0 is the input patch, and node `i` produces tensor `i + 1`.
struct Node {
    input: usize,
    layer: Layer,
}

enum Layer {
    Convolution(Convolution),
    /// The negative slope of each channel. Empty for a ReLU.
    Prelu(Vec<Lanes>),
    /// The index of the other operand.
    Add(usize),
    MaxPool,
}

impl Node {
    fn has_input(&self, tensor: usize) -> bool {
        self.input == tensor || matches!(self.layer, Layer::Add(term) if term == tensor)
    }
}

impl Network {
    /// Loads `directory/file_name`, or parses `built_in` if `directory` is `None`.
    pub(crate) fn load(directory: Option<&Path>, file_name: &str, built_in: &[u8]) -> Result<Self> {
        let Some(path) = directory.map(|directory| directory.join(file_name)) else { return onnx::parse(built_in) };
        let load = || onnx::parse(&std::fs::read(&path)?);
        load().with_context(|| format!("can't load the model {}", path.display()))
    }

    /// Applies `normalize` to the intensities of `patch`, and returns the two outputs. Fails unless they have
    /// `output_lengths`.
    pub(crate) fn run(
        &self,
        patch: &Plane,
        normalize: impl Fn(f32) -> f32,
        output_lengths: [usize; 2],
    ) -> Result<[Vec<f32>; 2]> {
        let mut tensor = FeatureMap::default();
        tensor.reshape(patch.size(), 1, 1);
        tensor.values.iter_mut().zip(patch.pixels()).for_each(|(value, &intensity)| *value = normalize(intensity));
        let outputs = BUFFER_POOL.with_borrow_mut(|pool| self.infer(tensor, pool));
        let outputs = outputs.filter(|outputs| outputs.each_ref().map(Vec::len) == output_lengths);
        outputs.context("the face model's layers or outputs have the wrong shape")
    }

    fn infer(&self, patch: FeatureMap, pool: &mut Vec<FeatureMap>) -> Option<[Vec<f32>; 2]> {
        let (mut tensors, mut padded) = (vec![patch], pool.pop().unwrap_or_default());
        for (index, Node { input, layer }) in self.nodes.iter().enumerate() {
            let is_needed_later = |tensor: usize| {
                self.nodes[index + 1..].iter().any(|later| later.has_input(tensor))
                    || self.outputs.iter().any(|output| output.contains(&tensor))
            };
            let mut operands = vec![*input];
            let out = match layer {
                Layer::Convolution(convolution) => {
                    let mut out = pool.pop().unwrap_or_default();
                    convolution.apply(&tensors[*input], &mut padded, &mut out).map(|()| out)?
                }
                Layer::MaxPool => {
                    let mut out = pool.pop().unwrap_or_default();
                    (tensors[*input].size.width.min(tensors[*input].size.height) > 1).then_some(())?;
                    layers::max_pool(&tensors[*input], &mut out);
                    out
                }
                Layer::Prelu(slopes) => {
                    let mut out = take_or_clone(&mut tensors[*input], is_needed_later(*input));
                    layers::apply_prelu(&mut out, slopes);
                    out
                }
                Layer::Add(term) => {
                    // With equal channel counts, the later tensor is the branch output and the earlier is the skip
                    // connection.
                    operands = vec![*input, *term];
                    operands.sort_by_key(|&tensor| (tensors[tensor].channels, tensor));
                    (tensors[operands[0]].size == tensors[operands[1]].size).then_some(())?;
                    let mut out =
                        take_or_clone(&mut tensors[operands[1]], is_needed_later(operands[1]) || input == term);
                    layers::add_residual(&mut out, &tensors[operands[0]]);
                    out
                }
            };
            let released = operands.into_iter().filter(|&tensor| tensor > 0 && !is_needed_later(tensor));
            pool.extend(
                released.map(|tensor| std::mem::take(&mut tensors[tensor])).filter(|tensor| !tensor.values.is_empty()),
            );
            tensors.push(out);
        }
        let outputs = self
            .outputs
            .each_ref()
            .map(|indices| indices.iter().flat_map(|&index| tensors[index].unpadded_values()).collect());
        pool.extend(tensors.into_iter().skip(1).filter(|tensor| !tensor.values.is_empty()).chain([padded]));
        Some(outputs)
    }
}

/// A tensor that can be modified in place.
fn take_or_clone(tensor: &mut FeatureMap, is_needed_later: bool) -> FeatureMap {
    if is_needed_later { FeatureMap { values: tensor.values.clone(), ..*tensor } } else { std::mem::take(tensor) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::face::{detector, mesh};
    use crate::imgproc::Size;

    #[test]
    fn outputs_match_onnx_runtime() {
        let expected: [Vec<f32>; 2] =
            serde_json::from_str(include_str!("../../../tests/fixtures/onnxruntime.json")).unwrap();
        let networks = [(detector::WEIGHTS, 128, [896 * 16, 896]), (mesh::WEIGHTS, 192, [3 * 468, 1])];
        for ((weights, side, output_lengths), expected) in networks.into_iter().zip(expected) {
            let patch = Plane::from_fn(Size::new(side, side), |x, y| (0.1 * x as f32).sin() * (0.07 * y as f32).cos());
            let outputs =
                Network::load(None, "", weights).unwrap().run(&patch, f32::abs, output_lengths).unwrap().concat();
            let sampled: Vec<f32> = outputs.into_iter().rev().step_by(13).collect();
            assert_eq!(sampled.len(), expected.len());
            for (actual, reference) in sampled.iter().zip(expected) {
                assert!(
                    (actual - reference).abs() < 1e-3 * reference.abs().max(1.0),
                    "actual {actual}, expected {reference}"
                );
            }
        }
    }
}
