//! The content of a report, which is rendered as terminal text, HTML or LaTeX.

use std::fmt;

use unicode_width::UnicodeWidthStr;

use crate::formatting::sanitize_text;

#[derive(Default)]
pub(crate) struct Table {
    pub header: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The number of leading columns that are left-aligned text. The others are right-aligned numbers.
    pub text_column_count: usize,
    /// Whether HTML shades each cell by its fraction of the row total.
    pub is_shaded: bool,
}

pub(crate) struct Figure {
    /// The stem of its SVG file name.
    pub name: String,
    pub svg: String,
}

pub(crate) enum Element {
    Heading(String),
    Text(String),
    /// A limitation of the reported metrics.
    Warning(String),
    Table(Table),
    Figures(Vec<Figure>),
    Code(String),
    /// Escaped HTML, which the other formats omit.
    RawHtml(String),
}

#[derive(Default)]
pub(crate) struct Document {
    pub(super) elements: Vec<Element>,
}

impl Document {
    pub(crate) fn add_heading(&mut self, text: impl Into<String>) {
        self.elements.push(Element::Heading(text.into()));
    }

    pub(crate) fn add_text(&mut self, text: impl Into<String>) {
        self.elements.push(Element::Text(text.into()));
    }

    pub(crate) fn add_warning(&mut self, text: impl Into<String>) {
        self.elements.push(Element::Warning(text.into()));
    }

    pub(crate) fn add_warnings(&mut self, warnings: &[String]) {
        self.elements.extend(warnings.iter().cloned().map(Element::Warning));
    }

    pub(crate) fn add_table(&mut self, table: Table) {
        self.elements.push(Element::Table(table));
    }

    pub(crate) fn add_code(&mut self, text: impl Into<String>) {
        self.elements.push(Element::Code(text.into()));
    }

    pub(super) fn add_html(&mut self, html: String) {
        self.elements.push(Element::RawHtml(html));
    }

    pub(crate) fn add_figures(&mut self, figures: Vec<Figure>) {
        self.elements.push(Element::Figures(figures));
    }
}

impl Table {
    pub(crate) fn new<S: ToString>(header: impl IntoIterator<Item = S>, text_column_count: usize) -> Self {
        Self { header: header.into_iter().map(|name| name.to_string()).collect(), text_column_count, ..Self::default() }
    }

    pub(crate) fn add_row(&mut self, cells: impl IntoIterator<Item = String>) {
        self.rows.push(cells.into_iter().collect());
    }
}

impl fmt::Display for Table {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines = || [&self.header].into_iter().chain(&self.rows);
        let column_width =
            |column: usize| lines().filter_map(|line| line.get(column)).map(|cell| cell.width()).max().unwrap_or(0);
        let widths: Vec<usize> = (0..self.header.len()).map(column_width).collect();
        for line in lines() {
            let pad_cell = |(column, (cell, width)): (usize, (&String, &usize))| {
                let padding = " ".repeat(width - cell.width());
                if column < self.text_column_count { format!("{cell}{padding}") } else { format!("{padding}{cell}") }
            };
            writeln!(
                f,
                "{}",
                line.iter().zip(&widths).enumerate().map(pad_cell).collect::<Vec<_>>().join("  ").trim_end()
            )?;
        }
        Ok(())
    }
}

/// Renders terminal text, without figures.
impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut separator = "";
        for block in &self.elements {
            let text = match block {
                Element::Heading(text) | Element::Text(text) | Element::Code(text) => format!("{text}\n"),
                Element::Warning(text) => format!("Note: {text}\n"),
                Element::Table(table) => table.to_string(),
                Element::Figures(_) | Element::RawHtml(_) => continue,
            };
            write!(f, "{separator}{}", sanitize_text(&text))?;
            separator = if matches!(block, Element::Heading(_)) { "" } else { "\n" };
        }
        Ok(())
    }
}
