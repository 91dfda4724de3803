//! Renders a document's tables as LaTeX that needs no package. Text becomes comments.

use super::document::{Document, Element, Table};
use crate::formatting::sanitize_text;

fn escape_latex(text: &str) -> String {
    let escape_character = |character: char| match character {
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!("\\{character}"),
        '\\' => r"\textbackslash{}".into(),
        '~' => r"\textasciitilde{}".into(),
        '^' => r"\textasciicircum{}".into(),
        '<' | '>' | '|' => format!("${character}$"),
        '[' | ']' | '*' => format!("{{{character}}}"),
        '\n' => " ".into(),
        other => other.into(),
    };
    sanitize_text(text).chars().map(escape_character).collect()
}

fn render_tabular(Table { header, rows, text_column_count, .. }: &Table) -> String {
    let render_row = |cells: &Vec<String>| {
        let cells = (0..header.len()).map(|column| escape_latex(cells.get(column).map_or("", String::as_str)));
        cells.collect::<Vec<_>>().join(" & ") + " \\\\\n"
    };
    let (alignment, rows) = (
        "l".repeat(*text_column_count) + &"r".repeat(header.len() - text_column_count),
        rows.iter().map(render_row).collect::<String>(),
    );
    format!(
        "\\begin{{tabular}}{{{alignment}}}\n\\hline\n{}\\hline\n{rows}\\hline\n\\end{{tabular}}\n\n",
        render_row(header)
    )
}

impl Document {
    pub(crate) fn to_latex(&self) -> String {
        let render_element = |element: &Element| match element {
            Element::Table(table) => render_tabular(table),
            Element::Heading(text) | Element::Text(text) | Element::Warning(text) => {
                sanitize_text(text).lines().map(|line| format!("% {line}\n")).collect()
            }
            _ => String::new(),
        };
        self.elements.iter().map(render_element).collect()
    }
}
