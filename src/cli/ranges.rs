//! The range flags of `sweep` and `reproduce`.

use anyhow::{Context, Result, ensure};

use crate::study::SweepRanges;

const MAX_RANGE_END: usize = 1024;

#[derive(clap::Args)]
#[command(next_help_heading = "Ranges")]
pub(crate) struct RangeArgs {
    /// Pyramid levels to try one by one; + joins levels into one descriptor, as in 2,3,2+3
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_level_sets)]
    levels: Option<Vec<LevelSets>>,
    /// Factors to amplify the phase by; 0 is none
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = parse_amplification)]
    amplify: Option<Vec<f32>>,
    /// Columns of the grid, as a range or a list such as 6-8,10 [default: 4-10]
    #[arg(long, value_name = "RANGE", value_parser = parse_numbers)]
    gx: Option<Numbers>,
    /// Rows of the grid [default: 6-12]
    #[arg(long, value_name = "RANGE", value_parser = parse_numbers)]
    gy: Option<Numbers>,
    /// Columns and rows at once, as in 8x8 or 7-9x8-10
    #[arg(long, value_name = "RANGExRANGE", value_parser = parse_grids, conflicts_with_all = ["gx", "gy"])]
    grid: Option<(Numbers, Numbers)>,
    /// Numbers of bins [default: 4-10]
    #[arg(long, value_name = "RANGE", value_parser = parse_numbers)]
    bins: Option<Numbers>,
}

// Aliases, because clap interprets a `Vec` as a repeated flag.
type Numbers = Vec<usize>;
type LevelSets = Vec<Vec<usize>>;

fn parse_numbers(text: &str) -> Result<Numbers> {
    let mut numbers = Vec::new();
    for part in text.split(',') {
        let (low, high) = part.split_once('-').unwrap_or((part, part));
        let (low, high): (usize, usize) = (low.trim().parse()?, high.trim().parse()?);
        ensure!(low <= high && high <= MAX_RANGE_END, "a range must be ascending, with a maximum of {MAX_RANGE_END}");
        numbers.extend(low..=high);
    }
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

fn parse_grids(text: &str) -> Result<(Numbers, Numbers)> {
    let (columns, rows) = text.split_once(['x', 'X']).context("expected columns and rows joined by x")?;
    Ok((parse_numbers(columns)?, parse_numbers(rows)?))
}

fn parse_level_sets(text: &str) -> Result<LevelSets> {
    Ok(if text.contains('+') {
        vec![parse_numbers(&text.replace('+', ","))?]
    } else {
        parse_numbers(text)?.into_iter().map(|level| vec![level]).collect()
    })
}

fn parse_amplification(text: &str) -> Result<f32> {
    Ok(if text == "none" { 0.0 } else { text.parse()? })
}

fn deduplicate<T: PartialEq + Clone>(values: &[T]) -> Vec<T> {
    values
        .iter()
        .enumerate()
        .filter(|(index, value)| !values[..*index].contains(value))
        .map(|(_, value)| value.clone())
        .collect()
}

impl RangeArgs {
    pub(crate) fn resolve(&self, defaults: SweepRanges) -> SweepRanges {
        let (columns, rows) = self.grid.clone().unzip();
        SweepRanges {
            level_sets: self.levels.as_ref().map_or(defaults.level_sets, |sets| deduplicate(&sets.concat())),
            amplifications: self.amplify.as_deref().map_or(defaults.amplifications, deduplicate),
            columns: self.gx.clone().or(columns).unwrap_or(defaults.columns),
            rows: self.gy.clone().or(rows).unwrap_or(defaults.rows),
            bins: self.bins.clone().unwrap_or(defaults.bins),
        }
    }
}
