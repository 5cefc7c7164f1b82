//! What a bucket holds, from the names of its files alone. It needs no database and none of FoundationDB's programs.

use jiff::Timestamp;
use serde::Serialize;

use super::access::roots;
use super::part::Part;
use super::store::{Client, Options};
use crate::fdb::backup::{Location, NOTES, files, times};
use crate::problem::Problem;
use crate::protocol::backup::{Source, Store};
use crate::tls::Bundle;

/// Retention raises the first of these before it deletes files, and the second afterwards.
const EXPIRY_PROPERTIES: [&str; 2] = ["properties/unreliable_end_version", "properties/expired_end_version"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub name: String,
    /// The backup that this one is a later part of.
    pub continues: Option<String>,
    pub cluster_id: Option<String>,
    /// The versions that can read it, if it is encrypted.
    pub readers: Option<String>,
    pub windows: Vec<Window>,
}

/// The times are those that a restore accepts as `pointInTime`. They are missing if this operator never ran the backup.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub first_version: i64,
    pub last_version: i64,
    pub first_time: Option<Timestamp>,
    pub last_time: Option<Timestamp>,
}

/// Lists every backup in the store's bucket. Without keys in `store`, it uses the AWS SDK's default chain.
pub async fn read(store: &Store, address: Option<String>) -> Result<Vec<Entry>, Problem> {
    let keys = match store.keys.clone() {
        Some(keys) => keys.source.of(Some(keys.value)),
        None => Source::field("spec.blobStoreConfiguration.credentialsSecretRef").of(None),
    };
    let roots = store.location.uses_tls().then(|| roots(store)).transpose()?;
    let client =
        Client::new(store.location.clone(), Options::direct(address), keys, roots.as_ref(), &Bundle::default())?;
    let mut entries = Vec::new();
    for name in client.backup_names().await? {
        entries.push(entry(Part::read(client.at(Location { name, ..store.location.clone() })).await?).await?);
    }
    Ok(entries)
}

async fn entry(part: Part) -> Result<Entry, Problem> {
    let (client, location) = (&part.client, part.location());
    let (listed, mut expired_before, mut noted) = (client.list("").await?, 0, times::Times::new());
    for property in EXPIRY_PROPERTIES {
        let text = client.read(&location.file_path(property)).await?;
        expired_before = expired_before.max(text.and_then(|text| serde_json::from_slice(&text).ok()).unwrap_or(0));
    }
    let notes = listed.keys().filter_map(|file| file.strip_prefix(NOTES)?.strip_prefix('/'));
    for note in notes.filter(|note| note.starts_with("times-")) {
        noted.extend(part.times(note).await?);
    }
    let window = |(first_version, last_version): (i64, i64)| {
        let within = || noted.iter().filter(|(_, version)| (first_version..=last_version).contains(*version));
        // A restore takes the last version that was noted before its time.
        let time = |note: Option<(&i64, &i64)>| Timestamp::from_second(note?.0.checked_add(1)?).ok();
        Window { first_version, last_version, first_time: time(within().next()), last_time: time(within().next_back()) }
    };
    Ok(Entry {
        name: location.name.clone(),
        continues: location.previous_part().filter(|_| part.is_continuation()).map(|previous| previous.name),
        cluster_id: part.label.as_ref().map(|label| label.cluster_id.clone()),
        readers: part.format().await?.map(|format| format.readers()),
        windows: files::windows(&listed, expired_before).into_iter().map(window).collect(),
    })
}
