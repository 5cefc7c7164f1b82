//! Remembers each data file of a backup as it was first seen, so that one that goes or changes can be named.
//!
//! The inventory is kept in the store, in a note for each of the backup's folders.

use std::collections::BTreeMap;

use super::store::Client;
use crate::fdb::backup::NOTES;
use crate::fdb::backup::files::{Files, first_version};
use crate::problem::Problem;

const NOTE_PREFIX: &str = "files-";

#[derive(Default)]
pub struct Inventory {
    container: String,
    /// The files that were first seen since the notes were last written.
    unsaved: Files,
    /// The folder of the latest log file. Only it and later ones get new logs.
    log_folder: String,
}

/// A backup's data files: as they were first seen, and as they are.
pub struct Listing {
    pub known: Files,
    pub present: Files,
}

fn folder_of(file: &str) -> &str {
    file.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn note_of(file: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || letter == '.';
    format!("{NOTE_PREFIX}{}.json", folder_of(file).replace(|letter| !is_plain(letter), "-"))
}

impl Inventory {
    fn follow(&mut self, client: &Client) {
        let container = client.location.container();
        if self.container != container {
            *self = Self { container, ..Self::default() };
        }
    }

    /// Notes the latest log files, with few calls and no write.
    pub async fn note_new_logs(&mut self, client: &Client) -> Result<(), Problem> {
        self.follow(client);
        // Given a folder's bare name to list after, SeaweedFS would skip all that is in it.
        let after = if self.log_folder.is_empty() { "logs/".into() } else { format!("{}/log", self.log_folder) };
        let listed = client.list(&after).await?;
        for (file, tag) in
            listed.into_iter().filter(|(file, _)| file.starts_with("logs/") && first_version(file).is_some())
        {
            self.log_folder = folder_of(&file).into();
            self.unsaved.entry(file).or_insert(tag);
        }
        Ok(())
    }

    /// Lists every file, and stores those that are new. Files that begin before `expired_before` are forgotten.
    pub async fn update(&mut self, client: &Client, expired_before: i64) -> Result<Listing, Problem> {
        self.follow(client);
        let mut present = client.list("").await?;
        let mut stored = BTreeMap::<String, Files>::new();
        let notes = present.keys().filter_map(|file| file.strip_prefix(NOTES)?.strip_prefix('/'));
        for note in Vec::from_iter(notes.filter(|note| note.starts_with(NOTE_PREFIX)).map(String::from)) {
            let files = client.read_note(&note).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
            stored.insert(note, files.unwrap_or_default());
        }
        present.retain(|file, _| first_version(file).is_some());
        // The earliest sighting comes last, and so wins.
        let sightings = present.iter().chain(&self.unsaved).chain(stored.values().flatten());
        let mut known = Files::new();
        known.extend(sightings.map(|(file, tag)| (file.clone(), tag.clone())));
        known.retain(|file, _| first_version(file) >= Some(expired_before));

        let mut wanted = BTreeMap::<String, Files>::new();
        for (file, tag) in &known {
            wanted.entry(note_of(file)).or_default().insert(file.clone(), tag.clone());
        }
        for (note, files) in &wanted {
            if stored.remove(note).as_ref() != Some(files) {
                client.write_note(note, files).await?;
            }
        }
        for note in stored.into_keys() {
            client.delete(client.location.note_path(&note)).await?;
        }
        self.unsaved.clear();
        Ok(Listing { known, present })
    }
}
