//! Reads YAML and JSON objects from files, directories and standard input, within limits on their
//! size.

use std::{
    fmt,
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    rc::Rc,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::Value;
use skerry_model::{
    Invalid,
    input::documents::{self, Document, ValueBudget},
    limits, text,
};

use crate::{args::Files, output::join};

/// The size limit of one file of manifests. Comments, indentation and the fields that an export
/// adds can make a file several times the size of its objects.
const MAX_FILE_BYTES: usize = 4 * limits::APPLICATION_BYTES;

/// One document of a file, and where it came from.
pub struct Object {
    /// The path of the file, or "standard input".
    file: Rc<str>,
    /// The line on which the document starts.
    line: u64,
    /// The line of a key that occurs twice in one mapping, if there is one.
    repeated_key: Option<u64>,
    pub value: Value,
}

/// Formats the location and the name, as in "web.yaml:12: Deployment/web".
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.file, self.line)?;
        let parts = [&self.value["kind"], &self.value["metadata"]["name"]]
            .into_iter()
            .filter_map(Value::as_str);
        let name = text::sanitize(&join(parts, "/"));
        if !name.is_empty() {
            write!(f, ": {name}")?;
        }
        Ok(())
    }
}

impl Object {
    /// Fails if a key is repeated. Skerry's own documents must pass this, so that no rule in one is
    /// dropped unnoticed.
    pub fn require_unique_keys(&self) -> Result<()> {
        match self.repeated_key {
            Some(line) => bail!("{self}: line {line} repeats a key; keep one"),
            None => Ok(()),
        }
    }

    pub fn warn_of_repeated_key(&self) {
        if let Some(line) = self.repeated_key {
            eprintln!(
                "warning: {self}: line {line} repeats a key; as with kubectl, the last value counts"
            );
        }
    }

    /// Builds an error that lists each violation after this object's location.
    pub fn error_at(&self, invalid: Invalid) -> anyhow::Error {
        let lines = invalid
            .0
            .iter()
            .map(|violation| format!("{self}: {violation}"));
        anyhow!(join(lines, "\n       "))
    }
}

/// Reads every object under the paths given with `-f`.
pub fn read(Files { paths, recursive }: &Files) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    let mut budget = ValueBudget::of(limits::INPUT_VALUES);
    for path in paths {
        let mut files = Vec::new();
        list_files(path, *recursive, &mut files).with_context(|| path.display().to_string())?;
        let before = objects.len();
        for file in files {
            objects.extend(read_objects(&file, MAX_FILE_BYTES, &mut budget)?);
        }
        // An empty path is an error. If a failed build step emptied it, applying the other paths
        // alone would prune the objects that it used to hold.
        ensure!(
            objects.len() > before,
            "{}: it holds no objects",
            display_name(path)
        );
    }
    drop_kustomizations(objects)
}

/// How messages name a path.
fn display_name(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Reads a file of Skerry's own documents, in which no key may be repeated.
pub fn read_file(path: &Path, max_bytes: usize, max_values: usize) -> Result<Vec<Object>> {
    let objects = read_objects(path, max_bytes, &mut ValueBudget::of(max_values))?;
    for object in &objects {
        object.require_unique_keys()?;
    }
    Ok(objects)
}

/// Parses one file, and charges its values to `budget`.
fn read_objects(path: &Path, max_bytes: usize, budget: &mut ValueBudget) -> Result<Vec<Object>> {
    let file: Rc<str> = display_name(path).into();
    let documents = read_documents(path, max_bytes, budget).with_context(|| display_name(path))?;
    let mut objects = Vec::new();
    for document in documents {
        objects.push(Object {
            file: file.clone(),
            line: document.line,
            repeated_key: document.repeated_key,
            value: document.value,
        });
    }
    Ok(objects)
}

fn read_documents(
    path: &Path,
    max_bytes: usize,
    budget: &mut ValueBudget,
) -> Result<Vec<Document>> {
    let source: Box<dyn Read> = if path == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(path)?)
    };
    let mut bytes = Vec::new();
    source.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(
        bytes.len() <= max_bytes,
        "larger than the limit of {} MiB for one file",
        max_bytes >> 20
    );
    Ok(documents::read_within(&bytes, budget)?)
}

/// Reads a file that must hold exactly one of Skerry's own documents.
pub fn read_one(path: &Path, max_bytes: usize) -> Result<Object> {
    let mut objects = read_file(path, max_bytes, limits::INPUT_VALUES)?;
    ensure!(
        objects.len() == 1,
        "{}: expected one document, and it holds {}",
        display_name(path),
        objects.len()
    );
    Ok(objects.remove(0))
}

/// Adds `path` to `files` or, if it is a directory, the YAML and JSON files in it, in order.
fn list_files(path: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    // Skip hidden files, which editors and operating systems leave behind.
    entries.retain(|entry| {
        entry
            .file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    entries.sort();
    for entry in entries {
        let extension = entry.extension().unwrap_or_default().to_ascii_lowercase();
        if !entry.is_dir() {
            if ["yaml", "yml", "json"]
                .iter()
                .any(|known| extension == *known)
            {
                files.push(entry);
            }
        } else if recursive {
            list_files(&entry, true, files)?;
        } else {
            eprintln!(
                "warning: {} is not read; use -R to read subdirectories",
                entry.display()
            );
        }
    }
    Ok(())
}

/// Removes the kustomizations that only list files that were read, since those add nothing. Any
/// other kustomization would change the result, and so is an error.
fn drop_kustomizations(objects: Vec<Object>) -> Result<Vec<Object>> {
    let (kustomizations, objects): (Vec<_>, Vec<_>) =
        objects.into_iter().partition(is_kustomization);
    for kustomization in kustomizations {
        if !has_no_effect(&kustomization, &objects) {
            bail!(
                "{kustomization}: Skerry does not run kustomize; use `kustomize build DIR | skerry apply APP -f -`"
            );
        }
    }
    Ok(objects)
}

/// A kustomization may leave out its `apiVersion`, and is then recognized by its file's name.
fn is_kustomization(object: &Object) -> bool {
    match object.value["apiVersion"].as_str() {
        Some(version) => version.starts_with("kustomize.config.k8s.io/"),
        None => Path::new(&*object.file)
            .file_stem()
            .is_some_and(|stem| stem == "kustomization"),
    }
}

/// Whether `kustomization` does nothing but list files from which `objects` were read.
fn has_no_effect(kustomization: &Object, objects: &[Object]) -> bool {
    let Some(fields) = kustomization.value.as_object() else {
        return true;
    };
    let directory = Path::new(&*kustomization.file)
        .parent()
        .unwrap_or(Path::new(""));
    let was_read = |resource: &Value| {
        let path = directory.join(resource.as_str().unwrap_or_default());
        objects
            .iter()
            .any(|object| Path::new(&*object.file) == path)
    };
    fields.iter().all(|(field, value)| match field.as_str() {
        "apiVersion" | "kind" => true,
        "resources" => value
            .as_array()
            .is_some_and(|resources| resources.iter().all(was_read)),
        _ => false,
    })
}
