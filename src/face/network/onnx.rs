//! Converts the ONNX graph of a face network into a list of nodes.

use std::collections::HashMap;

use anyhow::{Context, Result, bail, ensure};
use rten_onnx::onnx::{GraphProto, ModelProto, NodeProto, TensorProto};

use super::layers::{Convolution, LANES, Lanes};
use super::{Layer, Network, Node};
use crate::imgproc::Size;

struct GraphBuilder<'a> {
    constants: HashMap<&'a str, &'a TensorProto>,
    /// The indices of the tensors that each named value concatenates. Tensor 0 is the input.
    values: HashMap<&'a str, Vec<usize>>,
    nodes: Vec<Node>,
}

pub(crate) fn parse(onnx: &[u8]) -> Result<Network> {
    let GraphProto { node, initializer, input, output, .. } =
        ModelProto::parse_buf(onnx)?.graph.context("the ONNX file has no graph")?;
    let ([input], [first, second]) = (&input[..], &output[..]) else {
        bail!("a face model must have 1 input and 2 outputs")
    };
    let mut graph = GraphBuilder {
        constants: initializer.iter().map(|tensor| (name_or_empty(&tensor.name), tensor)).collect(),
        values: [(name_or_empty(&input.name), vec![0])].into(),
        nodes: Vec::new(),
    };
    for node in &node {
        let value =
            graph.add_node(node).with_context(|| format!("unsupported `{}` layer", name_or_empty(&node.op_type)))?;
        graph.values.insert(node.output.first().context("a layer has no output")?, value);
    }
    let [first, second] = [first, second].map(|output| graph.resolve_value(name_or_empty(&output.name)).cloned());
    Ok(Network { outputs: [first?, second?], nodes: graph.nodes })
}

fn name_or_empty(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or_default()
}

fn read_attribute<const N: usize>(node: &NodeProto, attribute_name: &str, default: [usize; N]) -> Result<[usize; N]> {
    let Some(attribute) = node.attribute.iter().find(|attribute| name_or_empty(&attribute.name) == attribute_name)
    else {
        return Ok(default);
    };
    let values: Vec<usize> =
        attribute.ints.iter().chain(&attribute.i).map(|&value| value.try_into()).collect::<Result<_, _>>()?;
    values.try_into().ok().with_context(|| format!("attribute `{attribute_name}` must have {N} values"))
}

/// Packs `value(0..channels)` into zero-padded vectors.
fn pack_lanes(channels: usize, value: impl Fn(usize) -> f32) -> impl Iterator<Item = Lanes> {
    let lane = move |channel: usize| if channel < channels { value(channel) } else { 0.0 };
    (0..channels).step_by(LANES).map(move |first| std::array::from_fn(|lane_index| lane(first + lane_index)))
}

impl GraphBuilder<'_> {
    fn resolve_value(&self, name: &str) -> Result<&Vec<usize>> {
        self.values.get(name).with_context(|| format!("no node produces `{name}`"))
    }

    fn resolve_tensor(&self, name: &str) -> Result<usize> {
        let &[index] = &self.resolve_value(name)?[..] else { bail!("`{name}` is not a single tensor") };
        Ok(index)
    }

    /// The shape and the values of the initializer `name`.
    fn read_constant(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let tensor = self.constants.get(name).with_context(|| format!("`{name}` is not an initializer"))?;
        let shape: Vec<usize> = tensor.dims.iter().map(|&length| length as usize).collect();
        let values: Vec<f32> = match &tensor.raw_data {
            Some(bytes) => bytes.borrow().as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect(),
            None => tensor.float_data.clone(),
        };
        let count = shape.iter().try_fold(1_usize, |count, &length| count.checked_mul(length));
        ensure!(!values.is_empty() && count == Some(values.len()), "`{name}` is not a float32 tensor");
        Ok((shape, values))
    }

    /// Returns the indices of the tensors that form the output of `node`.
    fn add_node(&mut self, node: &NodeProto) -> Result<Vec<usize>> {
        let inputs: Vec<&str> = node.input.iter().map(String::as_str).collect();
        let layer = match (name_or_empty(&node.op_type), &inputs[..]) {
            // The layout is always channels-last, and `Layer::Add` does the zero-padding of a `Pad`.
            ("Transpose" | "Reshape" | "Pad" | "Identity", [input, ..]) => return self.resolve_value(input).cloned(),
            ("Concat", _) => {
                return Ok(inputs
                    .iter()
                    .map(|part| self.resolve_value(part).cloned())
                    .collect::<Result<Vec<_>>>()?
                    .concat());
            }
            ("Conv", [input, weights, biases]) => {
                Layer::Convolution(self.parse_convolution(node, self.resolve_tensor(input)? == 0, weights, biases)?)
            }
            ("Relu", [_]) => Layer::Prelu(Vec::new()),
            ("PRelu", [_, slopes]) => {
                let (_, slopes) = self.read_constant(slopes)?;
                Layer::Prelu(pack_lanes(slopes.len(), |channel| slopes[channel]).collect())
            }
            ("Add", [_, term]) => Layer::Add(self.resolve_tensor(term)?),
            ("MaxPool", [_])
                if read_attribute(node, "kernel_shape", [1; 2])? == [2; 2]
                    && read_attribute(node, "strides", [1; 2])? == [2; 2] =>
            {
                Layer::MaxPool
            }
            _ => bail!("morf runs only the layers of MediaPipe's face networks"),
        };
        self.nodes.push(Node { input: self.resolve_tensor(inputs[0])?, layer });
        Ok(vec![self.nodes.len()])
    }

    /// The input is greyscale, so the first layer's weights are summed over its three colour channels.
    fn parse_convolution(&self, node: &NodeProto, is_first: bool, weights: &str, biases: &str) -> Result<Convolution> {
        let ((shape, weights), (_, biases)) = (self.read_constant(weights)?, self.read_constant(biases)?);
        let &[outputs, inputs, height, width] = &shape[..] else {
            bail!("the weights have shape {shape:?}, expected 4 dimensions")
        };
        let ([groups], [stride, horizontal_stride]) =
            (read_attribute(node, "group", [1])?, read_attribute(node, "strides", [1; 2])?);
        let (kernel_size, pads) = (Size::new(width, height), read_attribute(node, "pads", [0; 4])?);
        ensure!(
            (groups == 1 || (groups == outputs && shape[1..] == [1, 3, 3]))
                && (stride > 0 && stride == horizontal_stride && read_attribute(node, "dilations", [1; 2])? == [1; 2])
                && (biases.len() == outputs && pads.iter().all(|&pad| pad < width.min(height))),
            "the convolution is neither dense nor 3x3 depthwise"
        );
        let (input_channels, merged_channels) = if is_first { (1, inputs) } else { (inputs, 1) };
        let weight = |output: usize, tap: usize, input: usize| {
            (input..input + merged_channels)
                .map(|input| weights[(output * inputs + input) * kernel_size.area() + tap])
                .sum()
        };
        let mut packed_weights = vec![Vec::new(); outputs.div_ceil(LANES)];
        for (input, tap) in Size::new(input_channels, kernel_size.area()).positions() {
            let parts = pack_lanes(outputs, |output| weight(output, tap, input));
            packed_weights.iter_mut().zip(parts).for_each(|(weights, part)| weights.push(part));
        }
        let biases = pack_lanes(outputs, |channel| biases[channel]).collect();
        Ok(Convolution {
            kernel_size,
            stride,
            pads,
            input_channels: (groups == 1).then_some(input_channels),
            output_channels: outputs,
            weights: packed_weights.concat(),
            biases,
        })
    }
}
