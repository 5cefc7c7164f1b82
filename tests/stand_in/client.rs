use std::io::Write;
use std::path::Path;

use clap::Parser;
use fdb_operator::fdb::admin::{self, Answer};
use fdb_operator::fdb::{ConnectionString, DatabaseStatus};
use serde_json::{Value, json};

use crate::Result;
use crate::wire::{self, Reply, Request, Stored};

struct Database(ConnectionString);

impl Database {
    fn open(cluster_file: impl AsRef<Path>) -> Result<Self> {
        Ok(Self(std::fs::read_to_string(cluster_file)?.parse()?))
    }

    fn ask_all(&self, request: &Request) -> Vec<Option<Reply>> {
        self.0.coordinators.iter().map(|coordinator| wire::call(coordinator, request).ok()).collect()
    }

    /// The latest that a quorum knows.
    fn agree(replies: Vec<Option<Reply>>) -> Option<Reply> {
        let has_quorum = replies.iter().flatten().count() > replies.len() / 2;
        replies
            .into_iter()
            .flatten()
            .max_by_key(|reply| (reply.stored.version, reply.processes.len()))
            .filter(|_| has_quorum)
    }

    fn read(&self) -> Result<Stored> {
        Ok(Self::agree(self.ask_all(&Request::Read)).ok_or("no quorum of coordinators answers")?.stored)
    }

    fn change(&self, edit: impl FnOnce(&mut Stored)) -> Result<()> {
        let mut stored = self.read()?;
        edit(&mut stored);
        stored.version += 1;
        Ok(Self::agree(self.ask_all(&Request::Write(stored))).map(drop).ok_or("no quorum of coordinators answers")?)
    }

    fn status(&self) -> Value {
        let replies = self.ask_all(&Request::Read);
        let reach = self
            .0
            .coordinators
            .iter()
            .zip(&replies)
            .map(|(address, reply)| json!({"address": address, "reachable": reply.is_some()}));
        let coordinators: Vec<Value> = reach.collect();
        let agreed = Self::agree(replies);
        let quorum = agreed.is_some();
        let Reply { stored, processes } = agreed.unwrap_or_default();
        let available = stored.configuration.is_some();
        json!({
            "client": {
                "coordinators": {"coordinators": coordinators, "quorum_reachable": quorum},
                "database_status": {"available": available, "healthy": available},
            },
            "cluster": {"messages": [], "connection_string": self.0, "configuration": stored.configuration, "processes": processes, "full_replication": available},
        })
    }
}

pub fn fdbcli(arguments: &[String]) -> Result<()> {
    let after = |flag: &str| arguments.iter().skip_while(|argument| *argument != flag).nth(1).cloned();
    let database =
        Database::open(after("-C").or(std::env::var("FDB_CLUSTER_FILE").ok()).ok_or("there is no cluster file")?)?;
    if let Some(line) = after("--exec") {
        return run(&database, &line);
    }
    let prompt = || write!(std::io::stdout(), "fdb> ").and_then(|()| std::io::stdout().flush());
    prompt()?;
    for line in std::io::stdin().lines() {
        run(&database, &line?).unwrap_or_else(|error| println!("ERROR: {error}"));
        prompt()?;
    }
    Ok(())
}

fn run(database: &Database, line: &str) -> Result<()> {
    for command in line.split(';') {
        match command.split_whitespace().collect::<Vec<_>>()[..] {
            ["status", "json"] => println!("{}", database.status()),
            ["writemode", "on"] => {}
            ["set", key, value] => {
                database.change(|stored| drop(stored.keys.insert(key.into(), value.into())))?;
                println!("Committed (by the stand-in)");
            }
            ["get", key] => match database.read()?.keys.get(key) {
                Some(value) => println!("`{key}' is `{value}'"),
                None => println!("`{key}': not found"),
            },
            _ => return Err(format!("the stand-in has no command `{command}'").into()),
        }
    }
    Ok(())
}

pub fn admin() -> Result<()> {
    let database = Database::open(admin::Arguments::parse().cluster_file)?;
    for line in std::io::stdin().lines() {
        let status = DatabaseStatus::parse(database.status().to_string().as_bytes())?;
        let answer = match serde_json::from_str(&line?)? {
            admin::Request::CheckCreated | admin::Request::CreateDatabase(..) if status.available => Answer::Done,
            admin::Request::CheckCommits | admin::Request::ForgetBackups if status.available => Answer::Done,
            admin::Request::CheckCreated => Answer::NotYet("there is no database yet".into()),
            admin::Request::CreateDatabase(wanted, _) => match wanted.shortfall(status.places(&[])) {
                Some(shortfall) => Answer::NotYet(shortfall),
                None => {
                    database
                        .change(|stored| stored.configuration = Some(json!({"redundancy_mode": wanted.redundancy})))?;
                    Answer::Done
                }
            },
            other => Answer::Failed(format!("the stand-in cannot {other}")),
        };
        println!("{}", serde_json::to_string(&answer)?);
    }
    Ok(())
}
