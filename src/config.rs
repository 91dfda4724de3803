//! The config file format and the built-in presets.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use toml::de::{DeTable, ValueDeserializer};
use toml::{Table, Value};

use crate::dataset::{self, Layout};
use crate::descriptor::{Descriptor, Morf};
use crate::features::Columns;
use crate::formatting::format_suggestion;
use crate::imgproc::Size;
use crate::spotting::ApexRule;
use crate::{evaluation, face, features, io};

const COMBINED_PRESET: &str = include_str!("../configs/combined.toml");
pub(crate) const PRESETS: [(&str, &str); 8] = [
    ("casme2", include_str!("../configs/casme2.toml")),
    ("smic-hs", include_str!("../configs/smic-hs.toml")),
    ("refined", include_str!("../configs/refined.toml")),
    ("units", include_str!("../configs/units.toml")),
    ("lbp-top", include_str!("../configs/lbp-top.toml")),
    ("bi-woof", include_str!("../configs/bi-woof.toml")),
    ("bi-woof-phase", include_str!("../configs/bi-woof-phase.toml")),
    ("combined", COMBINED_PRESET),
];

/// An omitted field takes the default of the dataset's layout.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FaceConfig {
    pub mode: Option<face::Mode>,
    pub size: Option<Size>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The datasets, or `dataset/subject`s, whose scores guided the choice of these settings.
    #[serde(deserialize_with = "deserialize_one_or_many")]
    pub selected_on: Vec<String>,
    /// Defaults to the descriptors that have a table, or else to MORF.
    pub descriptors: Option<Vec<String>>,
    pub apex: Option<ApexRule>,
    pub dataset: dataset::OpenOptions,
    pub face: FaceConfig,
    /// The default depends on the features; see [`Config::resolve_classifier`].
    pub classifier: Option<evaluation::Hyperparameters>,
    /// The descriptors that are configured by a TOML table of their name.
    #[serde(skip)]
    descriptor_tables: Vec<Descriptor>,
}

fn to_toml_table(descriptor: &Descriptor) -> Table {
    let mut table = Table::try_from(descriptor).unwrap_or_default();
    table.remove("method");
    table
}

fn deserialize_one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name or a list of names")]
    enum OneOrMany {
        One(String),
        Many(Vec<String>),
    }
    Ok(match OneOrMany::deserialize(deserializer)? {
        OneOrMany::One(name) => vec![name],
        OneOrMany::Many(names) => names,
    })
}

impl Config {
    /// Loads a preset by name, or a TOML file.
    pub fn load(name: &Path) -> Result<Self> {
        let text = match PRESETS.iter().find(|(preset, _)| name.as_os_str().eq_ignore_ascii_case(preset)) {
            Some((_, text)) => Ok((*text).to_owned()),
            None if name.exists() => io::read_text(name, 1),
            None => {
                let (requested, presets) = (name.to_string_lossy(), PRESETS.map(|preset| preset.0));
                bail!(
                    "{requested} is not a file, and is none of the presets {}{}",
                    presets.join(", "),
                    format_suggestion(&requested, presets)
                )
            }
        };
        let parse_and_check = || -> Result<Self> {
            let config: Self = Self::parse(&text?)?;
            config.check().map(|()| config)
        };
        parse_and_check().with_context(|| format!("can't use the config {}", name.display()))
    }

    fn parse(text: &str) -> Result<Self, toml::de::Error> {
        let parse_document = || {
            let (mut document, mut descriptor_tables) = (DeTable::parse(text)?, Vec::new());
            for name in Descriptor::all().iter().map(Descriptor::name) {
                let table = document.get_mut().remove(name).map(ValueDeserializer::from);
                descriptor_tables
                    .extend(table.and_then(|table| Descriptor::deserialize_settings(name, table)).transpose()?);
            }
            Ok(Self { descriptor_tables, ..Self::deserialize(toml::Deserializer::from(document))? })
        };
        parse_document().map_err(|mut error: toml::de::Error| {
            error.set_input(Some(text));
            error
        })
    }

    pub fn to_toml(&self) -> Result<String> {
        let descriptor_tables = Table::from_iter(
            self.descriptor_tables.iter().map(|table| (table.name().into(), to_toml_table(table).into())),
        );
        Ok(format!("{}\n{descriptor_tables}", toml::to_string(self)?))
    }

    pub fn check(&self) -> Result<()> {
        let (names, known_names) =
            (self.descriptor_names(), Vec::from_iter(Descriptor::all().iter().map(Descriptor::name)));
        let weighted_names =
            self.classifier.iter().flat_map(|classifier| &classifier.weights).flat_map(|weights| weights.keys());
        for name in names.iter().copied().chain(weighted_names.map(String::as_str)) {
            ensure!(
                known_names.contains(&name),
                "`{name}` is none of the descriptors {}{}",
                known_names.join(", "),
                format_suggestion(name, known_names.clone())
            );
        }
        ensure!(!names.is_empty(), "descriptors is empty");
        for (index, name) in names.iter().enumerate() {
            ensure!(!names[..index].contains(name), "descriptors lists a method twice");
        }
        ensure!(
            self.descriptor_tables.iter().all(|table| names.contains(&table.name())),
            "a descriptor has a table, but descriptors doesn't list it"
        );
        self.face.size.map(|size| face::Framing { mode: face::Mode::None, size }.check()).transpose()?;
        self.descriptors().iter().try_for_each(|descriptor| descriptor.method().check(None))?;
        self.dataset.check()?;
        self.classifier.iter().try_for_each(evaluation::Hyperparameters::check)
    }

    /// The names of the selected descriptors.
    pub fn descriptor_names(&self) -> Vec<&str> {
        match &self.descriptors {
            Some(names) => names.iter().map(String::as_str).collect(),
            None if self.descriptor_tables.is_empty() => vec!["morf"],
            None => self.descriptor_tables.iter().map(Descriptor::name).collect(),
        }
    }

    /// Whether the config lists or configures any descriptor.
    pub fn specifies_descriptors(&self) -> bool {
        self.descriptors.is_some() || !self.descriptor_tables.is_empty()
    }

    pub fn descriptors(&self) -> Vec<Descriptor> {
        let candidates = [self.descriptor_tables.clone(), Descriptor::all()].concat();
        self.descriptor_names()
            .into_iter()
            .filter_map(|name| candidates.iter().find(|descriptor| descriptor.name() == name).cloned())
            .collect()
    }

    /// The `[morf]` table, if present.
    pub fn morf_settings(&self) -> Option<&Morf> {
        self.descriptor_tables
            .iter()
            .find_map(|table| if let Descriptor::Morf(settings) = table { Some(settings) } else { None })
    }

    pub fn set_descriptors(&mut self, descriptors: Vec<Descriptor>) {
        self.descriptors = Some(descriptors.iter().map(|descriptor| descriptor.name().into()).collect());
        self.descriptor_tables = descriptors;
    }

    /// Sets the option `key` in every descriptor that has it. Fails if none has.
    pub fn set_descriptor_option(&mut self, key: &str, value: impl Serialize) -> Result<()> {
        let (value, mut descriptors, mut is_applied) = (Value::try_from(value)?, self.descriptors(), false);
        for descriptor in &mut descriptors {
            let mut table = to_toml_table(descriptor);
            if table.insert(key.into(), value.clone()).is_some() {
                *descriptor = Descriptor::deserialize_settings(descriptor.name(), table)
                    .context("the descriptor name is valid")??;
                is_applied = true;
            }
        }
        ensure!(is_applied, "--{key} is not an option of this config's descriptors");
        self.set_descriptors(descriptors);
        Ok(())
    }

    /// The default kernel is designed for motion histograms, which `shape` and `texture` are not. Features that include
    /// them default to the classifier of the `combined` preset.
    pub fn resolve_classifier(&self, columns: &Columns) -> Result<evaluation::Hyperparameters> {
        let has_appearance_features =
            columns.blocks.iter().any(|block| ["shape", "texture"].contains(&block.descriptor));
        Ok(match &self.classifier {
            None if has_appearance_features => Self::parse(COMBINED_PRESET)?.classifier.unwrap_or_default(),
            configured => configured.clone().unwrap_or_default(),
        })
    }

    pub fn resolve_framing(&self, layout: Layout) -> face::Framing {
        face::Framing {
            mode: self.face.mode.unwrap_or(if layout.is_cropped { face::Mode::None } else { face::Mode::Track }),
            size: self.face.size.unwrap_or(layout.crop_size),
        }
    }

    /// The extraction settings for a dataset of this layout.
    pub fn resolve_extraction(&self, layout: Layout) -> Result<features::Extraction> {
        let settings = features::Extraction {
            face: self.resolve_framing(layout),
            apex: self.apex.unwrap_or_default(),
            descriptors: self.descriptors(),
        };
        settings.check().map(|()| settings)
    }

    /// Returns this config with all extraction settings made explicit.
    pub fn with_extraction(&self, settings: &features::Extraction) -> Self {
        let face = FaceConfig { mode: Some(settings.face.mode), size: Some(settings.face.size) };
        let mut config = Self { face, apex: Some(settings.apex), ..self.clone() };
        config.set_descriptors(settings.descriptors.clone());
        config
    }
}
