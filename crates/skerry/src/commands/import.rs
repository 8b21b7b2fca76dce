//! Writes what Karmada's or KubeFed's objects amount to, as files for `skerry apply`.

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

fn write(folder: &Path, application: &Application, notes: &[String]) -> Result<()> {
    let Application {
        id,
        manifests,
        policy: spec,
        ..
    } = application;
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    let document = json!({"apiVersion": policy::API_VERSION, "kind": policy::KIND, "metadata": metadata, "spec": spec});
    let comments = String::from_iter(
        notes
            .iter()
            .map(|note| format!("# {}\n", text::sanitize(note))),
    );
    fs::create_dir_all(folder)?;
    fs::write(
        folder.join("policy.yaml"),
        comments + &serde_saphyr::to_string(&document)?,
    )?;
    if !manifests.is_empty() {
        // They may hold Secrets.
        skerry_sandbox::secret::write(
            &folder.join("manifests.yaml"),
            &serde_saphyr::to_string_multiple(manifests)?,
        )?;
    }
    Ok(())
}

fn commands(folder: &Path, application: &Application) -> Result<Vec<String>> {
    let (name, namespace) = (&application.id.name, &application.id.namespace);
    let folder = shlex::try_quote(&folder.to_string_lossy())?.into_owned();
    if application.manifests.is_empty() {
        return Ok(vec![format!(
            "skerry policy apply -n {namespace} -f {folder}"
        )]);
    }
    let pauses = application.pauses.iter().map(|cluster| {
        let only = cluster
            .as_ref()
            .map(|cluster| format!(" --cluster {cluster}"))
            .unwrap_or_default();
        format!("skerry pause {name} -n {namespace}{only}")
    });
    Ok([format!(
        "skerry apply {name} -n {namespace} -f {folder} --adopt"
    )]
    .into_iter()
    .chain(pauses)
    .collect())
}

pub fn run(args: Args, global: &Global) -> Result<()> {
    let objects = files::read(&args.files)?;
    for object in &objects {
        object.warn_of_repeated_key();
    }
    let values = Vec::from_iter(objects.iter().map(|object| object.value.clone()));
    let imported = skerry_import::import(&values, &global.namespace)
        .map_err(|(i, invalid)| objects[i].refuse(invalid))?;
    let located = |Note {
                       source,
                       field,
                       message,
                   }: &Note| {
        format!(
            "{}: {field}{}{message}",
            objects[*source],
            if field.is_empty() { "" } else { ": " }
        )
    };
    let notes = Vec::from_iter(imported.notes.iter().map(located));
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
    let is_free = fs::read_dir(&args.out)
        .ok()
        .is_none_or(|mut entries| entries.next().is_none());
    ensure!(
        is_free,
        "{} has other files; use an empty directory",
        args.out.display()
    );

    let (mut written, mut all) = (Vec::<Value>::new(), Vec::new());
    for application in &imported.applications {
        let folder = args.out.join(application.id.to_string());
        let own = imported
            .notes
            .iter()
            .filter(|note| application.sources.contains(&note.source));
        write(&folder, application, &Vec::from_iter(own.map(located)))
            .with_context(|| folder.display().to_string())?;
        let commands = commands(&folder, application)?;
        written.push(json!({"namespace": application.id.namespace, "name": application.id.name, "directory": folder, "commands": commands}));
        all.extend(commands);
    }
    eprintln!(
        "Wrote {} to {}.",
        text::count(written.len(), "application"),
        args.out.display()
    );
    global
        .output
        .print(&json!({"applications": written, "warnings": notes}), || {
            join(&all, "\n")
        })
}
