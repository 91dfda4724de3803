//! One self-contained page, with its plots also beside it as SVG files.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::document::{Document, Element, Table};
use crate::formatting::sanitize_text;
use crate::io::{Output, OutputKind, Outputs, get_extension, join_errors};

pub(crate) const HTML_PAGE: OutputKind = OutputKind::new("a report", &["html", "htm"]);
const STYLESHEET: &str = include_str!("style.css");

/// The reserved output of an HTML report.
pub(crate) struct Report {
    page: Output,
    path: PathBuf,
}

impl Report {
    pub(crate) fn reserve(path: &Path, outputs: &Outputs) -> Result<Self> {
        Ok(Self { page: outputs.reserve(path, HTML_PAGE)?, path: path.into() })
    }

    /// Writes `report.html` and its figures as `report-subjects.svg` and so on, replacing those of the previous report.
    pub(crate) fn write(&self, title: &str, document: &Document, outputs: &Outputs) -> Result<()> {
        let prefix = format!("{}-", self.path.file_stem().unwrap_or_default().to_string_lossy());
        let mut plots = Vec::new();
        for element in &document.elements {
            let Element::Figures(figures) = element else { continue };
            for figure in figures {
                let path = self.path.with_file_name(format!("{prefix}{}.svg", figure.name));
                plots.push((outputs.reserve(&path, OutputKind::PLOT), &figure.svg));
            }
        }
        let removal_result = self.remove_stale_plots(&prefix, outputs);
        let plot_results = plots.into_iter().map(|(output, svg)| output?.write_all(svg));
        join_errors([removal_result, self.page.write_all(render_page(title, document))].into_iter().chain(plot_results))
    }

    /// Removes the SVG files that the previous report embeds. `prefix` alone would also match those of other reports.
    fn remove_stale_plots(&self, prefix: &str, outputs: &Outputs) -> Result<()> {
        let Ok(previous_html) = fs::read_to_string(&self.path) else { return Ok(()) };
        for entry in fs::read_dir(self.path.with_file_name("."))? {
            let path = entry?.path();
            let has_prefix = path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(prefix));
            let is_embedded = |svg: String| previous_html.contains(&format!("<figure>{svg}</figure>"));
            if has_prefix && get_extension(&path) == "svg" && fs::read_to_string(&path).is_ok_and(is_embedded) {
                outputs.remove_stale(&path, OutputKind::PLOT)?;
            }
        }
        Ok(())
    }
}

pub(super) fn escape_html(text: &str) -> String {
    html_escape::encode_text(&sanitize_text(text)).into()
}

pub(crate) fn render_page(title: &str, document: &Document) -> String {
    let (title, version) = (escape_html(title), crate::VERSION);
    let body: String = document.elements.iter().map(render_element).collect();
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{title}</title>\n<style>\n{STYLESHEET}</style>\n</head>\n<body>\n<h1>{title}</h1>\n\
         {body}<footer>morf {version}</footer>\n</body>\n</html>\n"
    )
}

fn render_element(element: &Element) -> String {
    match element {
        Element::Heading(text) => format!("<h2>{}</h2>\n", escape_html(text)),
        Element::Text(text) => format!("<p>{}</p>\n", escape_html(text)),
        Element::Warning(text) => format!("<p class=\"caveat\">{}</p>\n", escape_html(text)),
        Element::Code(text) => format!("<pre>{}</pre>\n", escape_html(text)),
        Element::RawHtml(html) => html.clone(),
        Element::Table(content) => render_table(content),
        Element::Figures(figures) => {
            let figures: String = figures.iter().map(|figure| format!("<figure>{}</figure>\n", figure.svg)).collect();
            format!("<div class=\"figures\">\n{figures}</div>\n")
        }
    }
}

fn render_table(table: &Table) -> String {
    let render_row = |tag: &str, cells: &[String], is_shaded: bool| {
        let parse_count = |cell: &String| cell.parse::<f64>().unwrap_or(0.0);
        let total = cells.iter().skip(table.text_column_count).map(parse_count).sum::<f64>().max(1.0);
        let render_cell = |(column, text): (usize, &String)| {
            let attribute = match column < table.text_column_count {
                true => " class=\"name\"".into(),
                false if is_shaded => {
                    format!(" style=\"background: rgba(43, 108, 176, {:.2})\"", 0.55 * parse_count(text) / total)
                }
                false => String::new(),
            };
            format!("<{tag}{attribute}>{}</{tag}>", escape_html(text))
        };
        format!("<tr>{}</tr>\n", cells.iter().enumerate().map(render_cell).collect::<String>())
    };
    let rows: String = table.rows.iter().map(|row| render_row("td", row, table.is_shaded)).collect();
    let class = if table.is_shaded { "table shaded" } else { "table" };
    format!(
        "<div class=\"{class}\"><table>\n<thead>{}</thead>\n{rows}</table></div>\n",
        render_row("th", &table.header, false)
    )
}
