//! Compiles `proto/` with protox, so that building needs no protoc.

use std::{env, error::Error, fs, io, path::PathBuf};

use prost::Message;

const ROOT: &str = "../../proto";

/// Returns the paths of a package's proto files, sorted so that the build is reproducible.
fn files(package: &str) -> io::Result<Vec<PathBuf>> {
    let entries = fs::read_dir(format!("{ROOT}/{package}"))?;
    let mut files = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

/// Returns the full names of the messages that users write by hand, such as the parts of a policy.
fn user_written_messages(compiler: &protox::Compiler) -> Vec<String> {
    let mut names = Vec::new();
    for file in compiler.file_descriptor_set().file {
        if file.name() != "skerry/v1/policy.proto" {
            continue;
        }
        for message in &file.message_type {
            let name = message.name();
            if !name.ends_with("Request") && !name.ends_with("Response") {
                names.push(format!(".skerry.v1.{name}"));
            }
        }
    }
    for name in ["ClusterSpec", "Taint", "KindRuleSpec", "HealthRule"] {
        names.push(format!(".skerry.v1.{name}"));
    }
    names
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
    let descriptors = compiler.encode_file_descriptor_set();
    fs::write(out.join("public.bin"), &descriptors)?;

    // In JSON, a message that users write keeps only the fields that they set. A message that
    // programs read has every field, zeros too. So the two sets are generated separately.
    let written = user_written_messages(&compiler);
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
