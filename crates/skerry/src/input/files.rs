//! Reads files, directories and standard input.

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
    documents::{self, Document, ValueBudget},
    limits, text,
};

use crate::{args::Files, output::join};

/// Comments, indentation and what an export adds can make a file several times the size of what it holds.
const FILE_BYTES: usize = 4 * limits::APPLICATION_BYTES;

pub struct Object {
    file: Rc<str>,
    line: u64,
    repeated_key: Option<u64>,
    pub value: Value,
}

/// "web.yaml:12: Deployment/web".
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = [&self.value["kind"], &self.value["metadata"]["name"]]
            .into_iter()
            .filter_map(Value::as_str);
        let name = Some(text::sanitize(&join(name, "/"))).filter(|name| !name.is_empty());
        write!(
            f,
            "{}:{}{}",
            self.file,
            self.line,
            name.map(|name| format!(": {name}")).unwrap_or_default()
        )
    }
}

impl Object {
    /// Skerry's own documents are held to this, so that no rule in one is dropped unnoticed.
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

    pub fn refuse(&self, invalid: Invalid) -> anyhow::Error {
        anyhow!(join(
            invalid
                .0
                .iter()
                .map(|violation| format!("{self}: {violation}")),
            "\n       "
        ))
    }
}

pub fn read(Files { paths, recursive }: &Files) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    let mut allowance = ValueBudget::of(limits::INPUT_VALUES);
    for path in paths {
        let mut files = Vec::new();
        expand(path, *recursive, &mut files).with_context(|| path.display().to_string())?;
        let before = objects.len();
        for file in files {
            objects.extend(read_objects(&file, FILE_BYTES, &mut allowance)?);
        }
        // Applying the rest alone would prune whatever this one held before a failed step emptied it.
        ensure!(
            objects.len() > before,
            "{}: it holds no objects",
            name(path)
        );
    }
    drop_kustomizations(objects)
}

fn name(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Reads a file of Skerry's own documents.
pub fn read_file(path: &Path, most_bytes: usize, most_values: usize) -> Result<Vec<Object>> {
    let objects = read_objects(path, most_bytes, &mut ValueBudget::of(most_values))?;
    for object in &objects {
        object.require_unique_keys()?;
    }
    Ok(objects)
}

fn read_objects(path: &Path, limit: usize, allowance: &mut ValueBudget) -> Result<Vec<Object>> {
    let file: Rc<str> = name(path).into();
    let mut read = || {
        let source: Box<dyn Read> = if path == "-" {
            Box::new(io::stdin())
        } else {
            Box::new(File::open(path)?)
        };
        let mut bytes = Vec::new();
        source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() <= limit,
            "larger than the limit of {} MiB for one file",
            limit >> 20
        );
        Ok(documents::read_within(&bytes, allowance)?)
    };
    let documents = read().with_context(|| name(path))?.into_iter();
    let object = |Document {
                      line,
                      value,
                      repeated_key,
                  }| Object {
        file: file.clone(),
        line,
        repeated_key,
        value,
    };
    Ok(documents.map(object).collect())
}

pub fn read_one(path: &Path, limit: usize) -> Result<Object> {
    let objects = <[Object; 1]>::try_from(read_file(path, limit, limits::INPUT_VALUES)?);
    objects.map(|[only]| only).map_err(|all| {
        anyhow!(
            "{}: expected one document, and it holds {}",
            name(path),
            all.len()
        )
    })
}

fn expand(path: &Path, recursive: bool, files: &mut Vec<PathBuf>) -> Result<()> {
    if !path.is_dir() {
        files.push(path.into());
        return Ok(());
    }
    let mut entries = fs::read_dir(path)?
        .map(|entry| Ok(entry?.path()))
        .collect::<Result<Vec<_>>>()?;
    // Hidden files are editors' and operating systems' own.
    entries.retain(|entry| {
        entry
            .file_name()
            .is_some_and(|name| !name.as_encoded_bytes().starts_with(b"."))
    });
    entries.sort();
    for entry in entries {
        let extension = entry.extension().unwrap_or_default().to_ascii_lowercase();
        match entry.is_dir() {
            true if recursive => expand(&entry, true, files)?,
            true => eprintln!(
                "warning: {} is not read; use -R to read subdirectories",
                entry.display()
            ),
            false
                if ["yaml", "yml", "json"]
                    .iter()
                    .any(|known| extension == *known) =>
            {
                files.push(entry)
            }
            false => {}
        }
    }
    Ok(())
}

/// A kustomization that only lists files that were read adds nothing. Any other would change the result.
fn drop_kustomizations(objects: Vec<Object>) -> Result<Vec<Object>> {
    let (kustomizations, objects): (Vec<_>, Vec<_>) = objects.into_iter().partition(|object| {
        object.value["apiVersion"].as_str().map_or_else(
            || {
                Path::new(&*object.file)
                    .file_stem()
                    .is_some_and(|stem| stem == "kustomization")
            },
            |version| version.starts_with("kustomize.config.k8s.io/"),
        )
    });
    for kustomization in kustomizations {
        let directory = Path::new(&*kustomization.file)
            .parent()
            .unwrap_or(Path::new(""));
        let was_read = |resource: &Value| {
            let path = directory.join(resource.as_str().unwrap_or_default());
            objects
                .iter()
                .any(|object| Path::new(&*object.file) == path)
        };
        let mut fields = kustomization.value.as_object().into_iter().flatten();
        let idle = fields.all(|(field, value)| match field.as_str() {
            "resources" => value
                .as_array()
                .is_some_and(|resources| resources.iter().all(was_read)),
            field => ["apiVersion", "kind"].contains(&field),
        });
        if !idle {
            bail!(
                "{kustomization}: Skerry does not run kustomize; use `kustomize build DIR | skerry apply APP -f -`"
            );
        }
    }
    Ok(objects)
}
