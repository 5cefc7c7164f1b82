//! Stands in for `fdbserver`, `fdbcli` and `fdb-admin`, by the name that it is run under.
//!
//! It has real mutual TLS, a quorum of coordinators and a few keys, and nothing else of FoundationDB.

mod client;
mod server;
mod wire;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> std::process::ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let outcome = match arguments[0].rsplit('/').next() {
        Some("fdbserver") => server::run(&arguments[1..]),
        Some("fdbcli") => client::fdbcli(&arguments[1..]),
        _ => client::admin(),
    };
    outcome.map_err(|error| eprintln!("ERROR: {error}")).map_or(1, |()| 0).into()
}
