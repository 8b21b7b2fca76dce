//! Queries are checked against `.sqlx/`, so that building needs no database, whatever
//! `DATABASE_URL` says. That is sqlx's offline mode.
//!
//! Setting `SQLX_OFFLINE_DIR` turns offline mode off, despite its name. It names the directory in
//! which sqlx saves what it learns of each query, and sqlx saves that only when it asks a live
//! database. `scripts/sqlx-data` sets the variable to regenerate `.sqlx/`.

fn main() {
    println!("cargo::rerun-if-changed=../../migrations");
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE_DIR");
    println!(
        "cargo::rustc-env=SQLX_OFFLINE={}",
        std::env::var_os("SQLX_OFFLINE_DIR").is_none()
    );
}
