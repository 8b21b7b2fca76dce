//! Queries are checked against `.sqlx/`, so that building needs no database, whatever
//! `DATABASE_URL` says. `scripts/sqlx-data` sets `SQLX_OFFLINE_DIR` to check them against a real
//! one instead.

fn main() {
    println!("cargo::rerun-if-changed=../../migrations");
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE_DIR");
    println!(
        "cargo::rustc-env=SQLX_OFFLINE={}",
        std::env::var_os("SQLX_OFFLINE_DIR").is_none()
    );
}
