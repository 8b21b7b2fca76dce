//! Compiles `proto/` with protox, so that building needs no protoc.

use std::{env, error::Error, fs, path::PathBuf};

use prost::Message;

const ROOT: &str = "../../proto";

fn files(package: &str) -> std::io::Result<Vec<PathBuf>> {
    let mut files = fs::read_dir(format!("{ROOT}/{package}"))?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    Ok(files)
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={ROOT}");
    let public = protox::compile(files("skerry/v1")?, [ROOT])?.encode_to_vec();
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("public.bin"), &public)?;
    pbjson_build::Builder::new().register_descriptors(&public)?.btree_map(["."]).build(&[".skerry.v1"])?;

    tonic_prost_build::configure()
        .compile_well_known_types(true)
        .extern_path(".google.protobuf", "::pbjson_types")
        .btree_map(".")
        .build_transport(false)
        .compile_fds(protox::compile([files("skerry/v1")?, files("skerry/internal/v1")?].concat(), [ROOT])?)?;
    Ok(())
}
