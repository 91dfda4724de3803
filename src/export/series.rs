//! A recording as a table with a row for each frame, written as the frames go by.

use std::io::Write;

use anyhow::{Context, Result};

use crate::descriptor::{AmplitudeDescriptor, Method};
use crate::io::{Output, OutputKind, OutputWriter, commit};
use crate::pipeline::RecordingHandle;
use crate::pipeline::spot::{FrameConsumer, RecordingResult};
use crate::spotting::{FrameState, Measurement};

const LEADING_COLUMNS: &str = "frame,time,measured,x,y,roll,yaw,pitch,blink";
const TRAILING_COLUMNS: &str = "speech,eye_right,eye_left,noise";

pub(crate) const KIND: OutputKind = OutputKind::csv("a table of frames");

pub(crate) struct SeriesWriter<'a> {
    output: &'a Output,
    /// A write error is no fault of the recording's, so it becomes the output.
    file: Result<OutputWriter>,
    empty_cells: String,
}

impl<'a> SeriesWriter<'a> {
    pub(crate) fn new(output: &'a Output) -> Self {
        let header =
            format!("{LEADING_COLUMNS},{},{TRAILING_COLUMNS}", AmplitudeDescriptor::default().columns().join(","));
        let write_header =
            |mut file: OutputWriter| writeln!(file, "{header}").map(|()| file).with_context(|| output.format_error());
        Self {
            output,
            file: output.create_writer().and_then(write_header),
            empty_cells: ",".repeat(header.matches(',').count() - 2),
        }
    }
}

impl FrameConsumer for SeriesWriter<'_> {
    type Output = Result<()>;

    fn push(&mut self, frame: FrameState) {
        if let Ok(file) = &mut self.file
            && let Err(error) = write_row(file, frame, &self.empty_cells)
        {
            self.file = Err(error).with_context(|| self.output.format_error());
        }
    }

    fn finish(self, _: &mut RecordingHandle, _: &RecordingResult) -> Result<Self::Output> {
        Ok(self.file.and_then(|file| commit([file.finish()?])))
    }
}

fn write_row(
    file: &mut OutputWriter,
    FrameState { number, time, measurement }: FrameState,
    empty_cells: &str,
) -> std::io::Result<()> {
    let Some(Measurement { pose, is_blink, is_speech, eye_apertures: [right, left], detection_threshold, amplitudes }) =
        measurement
    else {
        return writeln!(file, "{number},{time:.4},0{empty_cells}");
    };
    write!(file, "{number},{time:.4},1")?;
    for value in [pose.centre.re, pose.centre.im, pose.roll_deg, pose.yaw_deg, pose.pitch_deg] {
        write!(file, ",{value:.2}")?;
    }
    write!(file, ",{}", u8::from(is_blink))?;
    amplitudes.as_flattened().iter().try_for_each(|amplitude| write!(file, ",{amplitude:.5}"))?;
    writeln!(file, ",{},{right:.4},{left:.4},{detection_threshold:.5}", u8::from(is_speech))
}
