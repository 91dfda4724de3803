//! Applies a task and a class mapping to an existing feature table.

use anyhow::{Result, bail, ensure};

use super::FeatureTable;
use crate::dataset::{self, LabelMapping, Task, normalize_name};

pub(crate) fn select_task(table: &mut FeatureTable, settings: &dataset::OpenOptions) -> Result<()> {
    if settings.task.is_none() && settings.classes.is_empty() {
        return Ok(());
    }
    let mut task = settings.task();
    if let Some(source) = table.metadata.as_ref().map(|metadata| &metadata.source) {
        // A mapping that names only labels of the standard task needs no other clips.
        let is_present =
            |label: &String| table.rows.iter().any(|row| normalize_name(&row.label) == normalize_name(label));
        if settings.task.is_none() && source.task == Task::Standard && settings.classes.labels().all(is_present) {
            task = Task::Standard;
        }
        if (source.task, &source.classes) == (task, &settings.classes) {
            return Ok(());
        }
        let corpus = table.rows.first().and_then(|row| row.id.corpus());
        ensure!(
            source.classes.is_empty() && source.task.is_superset_of(task, corpus),
            "it was extracted for the task `{}`{}, which lacks clips or labels of `{task}`: extract it again",
            source.task,
            if source.classes.is_empty() { "" } else { " with other classes" }
        );
    }
    let mut row_indices = Vec::new();
    for (index, row) in table.rows.iter_mut().enumerate() {
        match settings.classes.apply(task.map_label(&row.id, &row.label)) {
            LabelMapping::Keep(label) => row.label = label,
            LabelMapping::Drop => continue,
            LabelMapping::Unknown => bail!("the task `{task}` doesn't know the label `{}` of {}", row.label, row.id),
        }
        row_indices.push(index);
    }
    table.select_rows(&row_indices);
    Ok(())
}
