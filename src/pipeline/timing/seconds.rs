//! Converts annotations in seconds to frame numbers.

use anyhow::Result;
use rayon::prelude::*;

use crate::dataset::{Apex, Dataset, FrameAnnotations, Recording, Sample};
use crate::frames::{Reader, ReaderOptions};
use crate::io::Cache;

/// The onset, apex and offset of one sample, or why they can't be found.
type ConvertedTimes = Result<[Option<u64>; 3], String>;

/// Gives each time its nearest frame, by the recording's own timestamps.
pub(crate) fn convert_times_to_frames(mut dataset: Dataset, cache: Option<&Cache>) -> Dataset {
    let samples = dataset.samples.iter_mut().chain(&mut dataset.excluded);
    let mut timed_samples: Vec<&mut Sample> =
        samples.filter(|sample| sample.times_s.iter().any(Option::is_some)).collect();
    let convert = |recording: Recording| {
        let indices = Vec::from_iter(recording.clips.iter().map(|&(index, _)| index));
        indices.into_iter().zip(convert_recording(&recording, cache))
    };
    let recordings = Recording::group_samples(timed_samples.iter().map(|sample| &**sample));
    for (index, frames) in recordings.into_par_iter().flat_map_iter(convert).collect::<Vec<_>>() {
        match frames {
            Ok(frames) => {
                timed_samples[index].annotations = to_annotations(frames).or(&timed_samples[index].annotations)
            }
            Err(reason) => timed_samples[index].reject(reason),
        }
    }
    dataset
}

/// The result is cached, because a video without an index has to be decoded for it.
fn convert_recording(recording: &Recording, cache: Option<&Cache>) -> Vec<ConvertedTimes> {
    let times_s = Vec::from_iter(recording.clips.iter().map(|(_, sample)| sample.times_s));
    let find_entry = |cache: &Cache| {
        cache.find_entry(&("times", cache.hash_input(recording.path).ok()?, recording.fps, &times_s)).ok()
    };
    let entry = cache.filter(|_| recording.path.is_file()).and_then(find_entry);
    if let Some(frames) = entry.as_ref().and_then(|entry| entry.load()) {
        return frames;
    }
    let options = ReaderOptions { fps: recording.fps, ..ReaderOptions::default() };
    let frames = match recording.open_source().and_then(|source| Reader::open(source, options)) {
        Ok(mut reader) => Vec::from_iter(
            times_s.iter().map(|&times_s| find_frames(&mut reader, times_s).map_err(|error| format!("{error:#}"))),
        ),
        Err(error) => return vec![Err(format!("{error:#}")); times_s.len()],
    };
    // A failure to store only costs the next run time, and the recording's other entries report it.
    let _ = entry.filter(|_| frames.iter().all(Result::is_ok)).map(|entry| entry.store(&frames));
    frames
}

fn find_frames(reader: &mut Reader, times_s: [Option<f64>; 3]) -> Result<[Option<u64>; 3]> {
    let [onset, apex, offset] = times_s.map(|time| time.map(|time| reader.find_nearest_frame(time)).transpose());
    Ok([onset?, apex?, offset?])
}

fn to_annotations([onset, apex, offset]: [Option<u64>; 3]) -> FrameAnnotations {
    FrameAnnotations { onset, apex: apex.map_or(Apex::Unmarked, Apex::At), offset }
}

/// The frames at the `times_s` of an onset, an apex and an offset.
pub(crate) fn find_annotated_frames(reader: &mut Reader, times_s: [Option<f64>; 3]) -> Result<FrameAnnotations> {
    find_frames(reader, times_s).map(to_annotations)
}
