//! The tables with which any replica authenticates, authorizes and audits a public call.

mod audit;
mod tokens;
