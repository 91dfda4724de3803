//! Path resolution and file name sanitization.

use std::path::{Component, Path, PathBuf};

use super::compute_fingerprint;

/// File systems allow 255 bytes; the remainder is reserved for an extension.
const MAX_NAME_BYTES: usize = 230;
/// Characters that Windows or Unix forbids in a file name, in addition to control characters.
const FORBIDDEN_CHARACTERS: &str = r#"/\:*?"<>|"#;

/// Returns the extension in lower case, or an empty string.
pub(crate) fn get_extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether `path` has a video extension.
pub(crate) fn is_video(path: &Path) -> bool {
    const EXTENSIONS: [&str; 27] = [
        "3g2", "3gp", "asf", "avi", "divx", "dv", "f4v", "flv", "m2t", "m2ts", "m2v", "m4v", "mkv", "mov", "mp4",
        "mpeg", "mpg", "mts", "mxf", "nut", "ogv", "qt", "ts", "vob", "webm", "wmv", "y4m",
    ];
    EXTENSIONS.contains(&get_extension(path).as_str())
}

/// Returns the absolute path with symbolic links resolved. `path` need not exist.
pub(crate) fn resolve_path(path: &Path) -> PathBuf {
    let resolve_component = |mut resolved: PathBuf, component: Component| {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            component => resolved.push(component),
        }
        dunce::canonicalize(&resolved).unwrap_or(resolved)
    };
    let resolve_by_component =
        || std::path::absolute(path).unwrap_or_default().components().fold(PathBuf::new(), resolve_component);
    dunce::canonicalize(path).unwrap_or_else(|_| resolve_by_component())
}

/// Returns `path` relative to `directory`, or unchanged if they are on different drives. Both must be resolved.
pub(crate) fn to_relative_path(path: &Path, directory: &Path) -> PathBuf {
    let is_on_same_drive = path.components().next() == directory.components().next();
    pathdiff::diff_paths(path, directory).filter(|_| is_on_same_drive).unwrap_or_else(|| path.into())
}

/// Returns `path` as written into a file in `directory`. It is relative if both are under the working directory, so
/// that a copy of the project gives the same text, or if `path` is under `directory`; otherwise it is absolute.
pub(crate) fn to_portable_path(path: &Path, directory: &Path) -> PathBuf {
    let (working_directory, resolved) = (resolve_path(Path::new(".")), resolve_path(path));
    // A symbolic link inside the project may point outside it.
    let project_path =
        [resolved.clone(), working_directory.join(path)].into_iter().find(|path| path.starts_with(&working_directory));
    match project_path.filter(|_| directory.starts_with(&working_directory)) {
        Some(path) => to_relative_path(&path, directory),
        None => resolved.strip_prefix(directory).unwrap_or(&resolved).into(),
    }
}

/// Converts `name` to a file name. Forbidden characters, a leading dot and a trailing dot or space are percent-encoded;
/// a long name is truncated and given a hash suffix.
pub(crate) fn sanitize_file_name(name: &str) -> String {
    let encode_character = |(index, character): (usize, char)| {
        let is_invalid_at_boundary =
            (index == 0 && character == '.') || (index + 1 == name.len() && ". ".contains(character));
        if character.is_ascii_control() || FORBIDDEN_CHARACTERS.contains(character) || is_invalid_at_boundary {
            format!("%{:02X}", u32::from(character))
        } else {
            character.to_string()
        }
    };
    let sanitized: String = name.char_indices().map(encode_character).collect();
    if sanitized.len() <= MAX_NAME_BYTES {
        return sanitized;
    }
    let hash = compute_fingerprint(name.bytes());
    format!("{}~{hash}", &sanitized[..sanitized.floor_char_boundary(MAX_NAME_BYTES - 1 - hash.len())])
}

#[test]
fn sanitize_file_name_keeps_unicode_and_encodes_separators() {
    let names = ["Интервью (2)", "面接.v2", "..", "../a", "a:b\n"];
    assert_eq!(names.map(sanitize_file_name), ["Интервью (2)", "面接.v2", "%2E%2E", "%2E.%2Fa", "a%3Ab%0A"]);
    let [first, second] = ["1", "2"].map(|suffix| sanitize_file_name(&("я".repeat(200) + suffix)));
    assert!(first != second && first.len() <= MAX_NAME_BYTES && first.starts_with("яя"));
}
