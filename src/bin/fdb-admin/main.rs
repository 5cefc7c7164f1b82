//! The only program that links libfdb_c. Its code stays out of the library so that nothing else has to.

mod connection;
mod database;

use std::ffi::{CStr, c_char};
use std::io::Write;

use clap::Parser;
use fdb_operator::fdb::admin::{Arguments, CLIENT_VERSION_FLAG};
use fdb_operator::fdb::changes;

use database::RealDatabase;

type Error = Box<dyn std::error::Error>;

fn main() -> Result<(), Error> {
    let network = foundationdb::api::FdbApiBuilder::default().build()?;
    if std::env::args_os().skip(1).eq([CLIENT_VERSION_FLAG]) {
        return Ok(writeln!(std::io::stdout(), "{}", client_version())?);
    }
    let arguments = Arguments::parse();
    // SAFETY: the network is booted once, and its guard is dropped before the process exits.
    #[allow(unsafe_code)]
    let network = unsafe { network.boot() }?;
    let served = serve(arguments);
    drop(network);
    served
}

/// The version of the loaded libfdb_c, which the `foundationdb` crate does not offer.
#[allow(unsafe_code)]
fn client_version() -> String {
    unsafe extern "C" {
        fn fdb_get_client_version() -> *const c_char;
    }
    // SAFETY: `main` has selected the API version, and the string lives for as long as the library is loaded.
    unsafe { CStr::from_ptr(fdb_get_client_version()) }.to_string_lossy().into_owned()
}

fn serve(arguments: Arguments) -> Result<(), Error> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let database = runtime.block_on(async { RealDatabase::open(arguments) })?;
    for line in std::io::stdin().lines() {
        let answer = runtime.block_on(changes::serve(&database, &serde_json::from_str(&line?)?));
        writeln!(std::io::stdout(), "\n{}", serde_json::to_string(&answer)?)?;
    }
    Ok(())
}
