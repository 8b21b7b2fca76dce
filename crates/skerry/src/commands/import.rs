//! `skerry import`: converts Karmada's or KubeFed's objects into files for `skerry apply`, and
//! prints the commands that apply them.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use skerry_import::{Application, Note};
use skerry_model::text;

use crate::{
    args::{Files, Global},
    input::{files, policy},
    output::{join, warn},
};

#[derive(clap::Args)]
#[command(
    after_help = "It needs no server. Give Karmada's policies together with the objects that they select."
)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// Where to write a directory for each application. It must be empty, or not exist
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Fail, and write nothing, if anything cannot be carried over
    #[arg(long)]
    strict: bool,
}

/// Writes an application's policy, with `notes` as comments above it, and its manifests.
fn write_application(folder: &Path, application: &Application, notes: &[String]) -> Result<()> {
    let Application {
        id,
        manifests,
        policy: spec,
        ..
    } = application;
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let document = json!({
        "apiVersion": policy::API_VERSION,
        "kind": policy::KIND,
        "metadata": metadata,
        "spec": spec,
    });
    let comments: String = notes
        .iter()
        .map(|note| format!("# {}\n", text::sanitize(note)))
        .collect();
    fs::create_dir_all(folder)?;
    fs::write(
        folder.join("policy.yaml"),
        comments + &serde_saphyr::to_string(&document)?,
    )?;
    if !manifests.is_empty() {
        // The manifests may hold Secrets, so only their owner may read the file.
        skerry_sandbox::secret::write(
            &folder.join("manifests.yaml"),
            &serde_saphyr::to_string_multiple(manifests)?,
        )?;
    }
    Ok(())
}

/// The commands that apply what was written to `folder`.
fn commands(folder: &Path, application: &Application) -> Result<Vec<String>> {
    let name = &application.id.name;
    let namespace = &application.id.namespace;
    let folder = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
    if application.manifests.is_empty() {
        return Ok(vec![format!(
            "skerry policy apply -n {namespace} -f {folder}"
        )]);
    }
    let mut commands = vec![format!(
        "skerry apply {name} -n {namespace} -f {folder} --adopt"
    )];
    for paused_cluster in &application.pauses {
        let mut command = format!("skerry pause {name} -n {namespace}");
        if let Some(cluster) = paused_cluster {
            command += &format!(" --cluster {cluster}");
        }
        commands.push(command);
    }
    Ok(commands)
}

/// Formats a note after the file, line and field that it is about.
fn format_note(note: &Note, objects: &[files::Object]) -> String {
    let object = &objects[note.source];
    if note.field.is_empty() {
        format!("{object}: {}", note.message)
    } else {
        format!("{object}: {}: {}", note.field, note.message)
    }
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let objects = files::read(&args.files)?;
    for object in &objects {
        object.warn_of_repeated_key();
    }
    let values: Vec<Value> = objects.iter().map(|object| object.value.clone()).collect();
    let imported = skerry_import::import(&values, &global.namespace)
        .map_err(|error| objects[error.source].error_at(error.invalid))?;
    let notes: Vec<String> = imported
        .notes
        .iter()
        .map(|note| format_note(note, &objects))
        .collect();
    warn(&notes);
    ensure!(
        !imported.applications.is_empty(),
        "the files hold no PropagationPolicy or Federated object that can be imported"
    );
    ensure!(
        !args.strict || notes.is_empty(),
        "{} could not be carried over",
        text::count(notes.len(), "thing")
    );
    let is_empty_or_missing = fs::read_dir(&args.out)
        .ok()
        .is_none_or(|mut entries| entries.next().is_none());
    ensure!(
        is_empty_or_missing,
        "{} has other files; use an empty directory",
        args.out.display()
    );

    let mut written = Vec::new();
    let mut all_commands = Vec::new();
    for application in &imported.applications {
        let folder = args.out.join(application.id.to_string());
        let own_notes: Vec<String> = imported
            .notes
            .iter()
            .filter(|note| application.sources.contains(&note.source))
            .map(|note| format_note(note, &objects))
            .collect();
        write_application(&folder, application, &own_notes)
            .with_context(|| folder.display().to_string())?;
        let commands = commands(&folder, application)?;
        written.push(json!({
            "namespace": application.id.namespace,
            "name": application.id.name,
            "directory": folder,
            "commands": commands,
        }));
        all_commands.extend(commands);
    }
    eprintln!(
        "Wrote {} to {}.",
        text::count(written.len(), "application"),
        args.out.display()
    );
    global
        .output
        .print(&json!({"applications": written, "warnings": notes}), || {
            join(&all_commands, "\n")
        })
}
