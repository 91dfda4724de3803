//! A recording's events as an ELAN annotation file (EAF 3.0).

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event as XmlEvent};

use crate::formatting::{format_percent, sanitize_text};
use crate::io::{OutputKind, get_extension, resolve_path, to_relative_path};
use crate::pipeline::spot::RecordingResult;

pub(crate) const EAF: OutputKind = OutputKind::new("an ELAN file", &["eaf"]);

struct ElanAnnotation {
    interval_ms: [u64; 2],
    text: String,
}

/// The annotations of a tier must not overlap, so an event inside another goes on a tier such as `macro 2`.
fn build_tiers(result: &RecordingResult) -> Vec<(String, Vec<ElanAnnotation>)> {
    let mut tiers: Vec<_> =
        ["micro", "macro", "not measured"].map(|name| (name.to_owned(), Vec::<ElanAnnotation>::new())).into();
    let mut add_annotation = |name: &str, frames: [u64; 2], text: String| {
        let interval_ms =
            frames.map(|frame| (1000.0 * result.analysis.series.player_times.timestamp_s(frame as f64)).round() as u64);
        let is_free = |(tier, annotations): &(String, Vec<ElanAnnotation>)| {
            tier.starts_with(name) && annotations.last().is_none_or(|last| last.interval_ms[1] <= interval_ms[0])
        };
        let tier_index = tiers.iter().position(is_free).unwrap_or_else(|| {
            tiers.push((
                format!("{name} {}", 1 + tiers.iter().filter(|tier| tier.0.starts_with(name)).count()),
                Vec::new(),
            ));
            tiers.len() - 1
        });
        tiers[tier_index].1.push(ElanAnnotation { interval_ms, text });
    };
    for (event, prediction) in result.events() {
        let fields = [
            Some(event.coding.to_string()),
            prediction.map(|prediction| prediction.predicted.clone()),
            Some(format_percent(event.coding.amplitude())),
        ];
        let fields = fields
            .into_iter()
            .chain([event.speech.then(|| "speech".into())])
            .flatten()
            .filter(|field| !field.is_empty());
        add_annotation(&event.kind.to_string(), [event.onset, event.offset], fields.collect::<Vec<_>>().join(", "));
    }
    result
        .analysis
        .series
        .gaps
        .iter()
        .for_each(|gap| add_annotation("not measured", [gap.first, gap.last + 1], gap.reason.to_string()));
    tiers
}

/// Formats `path` as an ELAN media URL. ELAN strips the scheme without decoding, so there is no percent-encoding.
fn format_url(path: &str) -> String {
    match path {
        unc if unc.starts_with("//") => format!("file:{unc}"),
        absolute if absolute.starts_with('/') => format!("file://{absolute}"),
        with_drive if with_drive.get(1..3) == Some(":/") => format!("file:///{with_drive}"),
        in_parent if in_parent.starts_with("../") => in_parent.into(),
        in_directory => format!("./{in_directory}"),
    }
}

/// Also links to `recording` relative to the output `directory`, so that both files can be moved together.
pub(crate) fn write(result: &RecordingResult, recording: &Path, directory: &Path, file: &mut dyn Write) -> Result<()> {
    let (tiers, path) = (build_tiers(result), resolve_path(recording));
    let [url, relative_url] = [path.clone(), to_relative_path(&path, directory)]
        .map(|path| sanitize_text(&format_url(&path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"))));
    let mime = match get_extension(recording).as_str() {
        "mp4" => "video/mp4",
        "mpg" | "mpeg" => "video/mpeg",
        "mov" => "video/quicktime",
        _ => "video/*",
    };
    let mut xml = Writer::new_with_indent(file, ' ', 2);
    xml.write_event(XmlEvent::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    // The format requires a date. A constant keeps the output reproducible.
    let document = xml.create_element("ANNOTATION_DOCUMENT").with_attributes([
        ("AUTHOR", "morf"),
        ("DATE", "1970-01-01T00:00:00Z"),
        ("FORMAT", "3.0"),
        ("VERSION", "3.0"),
        ("xmlns:xsi", "http://www.w3.org/2001/XMLSchema-instance"),
        ("xsi:noNamespaceSchemaLocation", "http://www.mpi.nl/tools/elan/EAFv3.0.xsd"),
    ]);
    document.write_inner_content(|xml| {
        xml.create_element("HEADER")
            .with_attributes([("MEDIA_FILE", ""), ("TIME_UNITS", "milliseconds")])
            .write_inner_content(|xml| {
                if recording.is_file() {
                    xml.create_element("MEDIA_DESCRIPTOR")
                        .with_attributes([
                            ("MEDIA_URL", &*url),
                            ("MIME_TYPE", mime),
                            ("RELATIVE_MEDIA_URL", &relative_url),
                        ])
                        .write_empty()?;
                }
                Ok(())
            })?;
        xml.create_element("TIME_ORDER").write_inner_content(|xml| {
            let mut slots: Vec<_> =
                tiers.iter().flat_map(|tier| &tier.1).flat_map(|annotation| annotation.interval_ms).zip(1..).collect();
            slots.sort_unstable();
            slots.into_iter().try_for_each(|(time, slot): (u64, usize)| {
                let attributes = [("TIME_SLOT_ID", &*format!("ts{slot}")), ("TIME_VALUE", &time.to_string())];
                xml.create_element("TIME_SLOT").with_attributes(attributes).write_empty().map(drop)
            })
        })?;
        let mut annotation_numbers = 1..;
        for (name, annotations) in &tiers {
            xml.create_element("TIER")
                .with_attributes([("LINGUISTIC_TYPE_REF", "event"), ("TIER_ID", name)])
                .write_inner_content(|xml| {
                    annotations
                        .iter()
                        .zip(&mut annotation_numbers)
                        .try_for_each(|(annotation, number)| write_annotation(xml, number, &annotation.text))
                })?;
        }
        let linguistic_type =
            [("GRAPHIC_REFERENCES", "false"), ("LINGUISTIC_TYPE_ID", "event"), ("TIME_ALIGNABLE", "true")];
        xml.create_element("LINGUISTIC_TYPE").with_attributes(linguistic_type).write_empty().map(drop)
    })?;
    Ok(())
}

/// Annotation `number`, counted from 1, uses the time slots `2 * number - 1` and `2 * number`.
fn write_annotation(xml: &mut Writer<&mut dyn Write>, number: usize, text: &str) -> std::io::Result<()> {
    let [id, start, end] = [format!("a{number}"), format!("ts{}", 2 * number - 1), format!("ts{}", 2 * number)];
    let attributes = [("ANNOTATION_ID", &*id), ("TIME_SLOT_REF1", &start), ("TIME_SLOT_REF2", &end)];
    xml.create_element("ANNOTATION").write_inner_content(|xml| {
        xml.create_element("ALIGNABLE_ANNOTATION").with_attributes(attributes).write_inner_content(|xml| {
            xml.create_element("ANNOTATION_VALUE").write_text_content(BytesText::new(&sanitize_text(text))).map(drop)
        })?;
        Ok(())
    })?;
    Ok(())
}

#[test]
fn urls_match_elan_format_on_all_platforms() {
    let paths = ["/home/zoë/a 1.mp4", "C:/study/a.mp4", "//server/share/a.mp4", "../a.mp4", "a.mp4"];
    let expected =
        ["file:///home/zoë/a 1.mp4", "file:///C:/study/a.mp4", "file://server/share/a.mp4", "../a.mp4", "./a.mp4"];
    assert_eq!(paths.map(format_url), expected);
}
