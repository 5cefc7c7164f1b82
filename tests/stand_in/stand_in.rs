//! Stands in for `fdbserver`, `fdbcli` and `fdb-admin`, by the name that it is run under.
//!
//! It has real mutual TLS, a quorum of coordinators and a few keys, and nothing else of FoundationDB.

mod client;
mod server;
mod wire;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn main() -> std::process::ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    // The operator asks a minor version' client for its version, with that minor version' folder as the library path.
    let folder = std::env::var("LD_LIBRARY_PATH").unwrap_or_default();
    let outcome = match arguments[0].rsplit('/').next() {
        _ if arguments.get(1).is_some_and(|flag| flag.ends_with("-version")) && !folder.is_empty() => {
            println!("{}.0", folder.rsplit('/').next().unwrap_or_default());
            Ok(())
        }
        Some("fdbserver") => server::run(&arguments[1..]),
        Some("fdbcli") => client::fdbcli(&arguments[1..]),
        _ => client::admin(),
    };
    outcome.map_err(|error| eprintln!("ERROR: {error}")).map_or(1, |()| 0).into()
}
