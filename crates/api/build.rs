//! Compiles `proto/` with protox, so that building needs no protoc.

use std::{env, error::Error, fs, io, path::PathBuf};

use prost::Message;

const ROOT: &str = "../../proto";

fn files(package: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(format!("{ROOT}/{package}"))?;
    let mut files = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new([ROOT])?;
    compiler
        .include_source_info(true)
        .include_imports(true)
        .open_files(files("skerry/v1")?)?;
    // Only the compiler's own encoding keeps the routes, which are custom options.
    let (public, descriptors) = (
        compiler.file_descriptor_set(),
        compiler.encode_file_descriptor_set(),
    );
    fs::write(out.join("public.bin"), &descriptors)?;

    // In JSON, what users write keeps only what they set. What programs read has every field, zeros too.
    let policy = public
        .file
        .iter()
        .filter(|file| file.name() == "skerry/v1/policy.proto");
    let written = policy
        .flat_map(|file| &file.message_type)
        .map(|message| message.name());
    let written = written.filter(|name| !name.ends_with("Request") && !name.ends_with("Response"));
    let written = Vec::from_iter(
        written
            .chain(["ClusterSpec", "Taint", "KindRuleSpec", "HealthRule"])
            .map(|name| format!(".skerry.v1.{name}")),
    );
    let mut json = pbjson_build::Builder::new();
    json.register_descriptors(&descriptors)?
        .btree_map(["."])
        .build(&written)?;
    fs::rename(out.join("skerry.v1.serde.rs"), out.join("written.serde.rs"))?;
    json.exclude(&written)
        .emit_fields()
        .build(&[".skerry.v1"])?;

    let all = protox::compile(
        [files("skerry/v1")?, files("skerry/internal/v1")?].concat(),
        [ROOT],
    )?;
    fs::write(out.join("internal.bin"), all.encode_to_vec())?;
    tonic_prost_build::configure()
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .btree_map(".")
        .build_transport(false)
        .compile_fds(all)?;
    Ok(())
}
