use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use fdb_operator::fdb::ConnectionString;
use serde_json::{Value, json};

use crate::Result;
use crate::wire::{self, Reply, Request, Stored};

const OPTIONS: &str = "cluster_file seed_cluster_file public_address class logdir datadir memory cache_memory \
                       storage_memory logsize maxlogssize loggroup tls_verify_peers";
const HEARTBEAT: Duration = Duration::from_secs(1);

struct State {
    file: PathBuf,
    stored: Stored,
    heard: BTreeMap<String, (Value, Instant)>,
}

pub fn run(arguments: &[String]) -> Result<()> {
    let mut options = BTreeMap::new();
    for argument in arguments {
        let (name, value) = argument.trim_start_matches('-').split_once('=').unwrap_or((argument, ""));
        if !OPTIONS.split_whitespace().any(|known| known == name)
            && !name.starts_with("knob_")
            && !name.starts_with("locality_")
        {
            return Err(format!("unknown option: `--{name}'").into());
        }
        options.insert(name, value);
    }
    let option = |name: &str| options.get(name).copied().ok_or(format!("--{name} is missing"));
    let address = option("public_address")?;
    // Like fdbserver, it listens before it opens its data.
    let listener = TcpListener::bind(address.trim_end_matches(":tls").replace(['[', ']'], ""))?;
    thread::sleep(Duration::from_millis(200));
    fs::create_dir_all(option("datadir")?)?;
    fs::write(PathBuf::from(option("datadir")?).join("processId"), "")?;
    let file = PathBuf::from(option("datadir")?).join("storage-stand-in.json");
    let stored = fs::read(&file).map_or_else(|_| Ok(Stored::default()), |bytes| serde_json::from_slice(&bytes))?;
    if fs::metadata(option("cluster_file")?).is_err() {
        fs::copy(option("seed_cluster_file")?, option("cluster_file")?)?;
    }
    let connection_string: ConnectionString = fs::read_to_string(option("cluster_file")?)?.parse()?;

    let localities: BTreeMap<&str, &str> =
        options.iter().filter_map(|(name, value)| Some((name.strip_prefix("locality_")?, *value))).collect();
    let command_line = std::env::args().collect::<Vec<_>>().join(" ");
    let entry = json!({"address": listener.local_addr()?, "class_type": option("class")?, "locality": localities, "command_line": command_line});
    for coordinator in connection_string.coordinators {
        let heartbeat = Request::Heartbeat(entry.clone());
        thread::spawn(move || {
            loop {
                let _ = wire::call(&coordinator, &heartbeat);
                thread::sleep(HEARTBEAT);
            }
        });
    }
    println!("This is a stand-in for fdbserver.");
    let (state, tls) =
        (Arc::new(Mutex::new(State { file, stored, heard: BTreeMap::new() })), address.ends_with(":tls"));
    for stream in listener.incoming().flatten() {
        let state = state.clone();
        thread::spawn(move || drop(accept(stream, tls, &state)));
    }
    Ok(())
}

fn accept(stream: TcpStream, tls: bool, state: &Mutex<State>) -> Result<()> {
    stream.set_read_timeout(Some(wire::TIMEOUT))?;
    if tls { answer(wire::tls()?.accept(stream)?, state) } else { answer(stream, state) }
}

fn answer(mut stream: impl Read + Write, state: &Mutex<State>) -> Result<()> {
    let request = wire::receive(&mut stream)?;
    let mut state = state.lock().map_err(|error| error.to_string())?;
    match request {
        Request::Heartbeat(entry) => {
            drop(state.heard.insert(entry["locality"]["process_id"].to_string(), (entry, Instant::now())))
        }
        Request::Write(stored) if stored.version > state.stored.version => {
            fs::write(&state.file, serde_json::to_vec(&stored)?)?;
            state.stored = stored;
        }
        Request::Write(_) | Request::Read => {}
    }
    let alive = state.heard.iter().filter(|(_, (_, at))| at.elapsed() < 4 * HEARTBEAT);
    let processes = alive.map(|(id, (entry, _))| (id.clone(), entry.clone())).collect();
    wire::send(&mut stream, &Reply { stored: state.stored.clone(), processes })
}
