//! One part of a backup in the store, and our label on it. A backup has several parts if its encryption format changed.

use serde::{Deserialize, Serialize};

use super::store::Client;
use crate::fdb::backup::times::Times;
use crate::fdb::backup::{Format, Location};
use crate::problem::Problem;

const LABEL_FILE: &str = "label.json";

/// A note in the store of a backup's writer and key. FoundationDB would let another database write, or any key decrypt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Label {
    pub cluster_id: String,
    pub key_check: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<Format>,
    /// Set if this part goes on from the previous one, to the cluster ID in that one's label. It never changes, though
    /// a database that moves to another resource gets another ID.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continues: Option<String>,
}

#[derive(Clone)]
pub struct Part {
    pub client: Client,
    pub label: Option<Label>,
}

impl Part {
    pub async fn read(client: Client) -> Result<Self, Problem> {
        let label = client.read_note(LABEL_FILE).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        Ok(Self { client, label })
    }

    pub fn location(&self) -> &Location {
        &self.client.location
    }

    pub async fn write_label(&self, label: &Label) -> Result<(), Problem> {
        self.client.write_note(LABEL_FILE, label).await
    }

    /// One day's note of times. It is empty if the note is missing or cannot be parsed.
    pub async fn times(&self, note: &str) -> Result<Times, Problem> {
        Ok(self.client.read_note(note).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default())
    }

    /// `None` if the part is not encrypted. FoundationDB's own properties tell it for a part that we did not start.
    pub async fn format(&self) -> Result<Option<Format>, Problem> {
        if let Some(format) = self.label.as_ref().and_then(|label| label.format) {
            return Ok(Some(format));
        }
        for (file, format) in Format::PROPERTIES {
            let property = self.client.read(&self.location().file_path(file)).await?;
            if property.is_some_and(|property| Format::is_declared_by(&property)) {
                return Ok(Some(format));
            }
        }
        Ok(None)
    }

    /// Otherwise it is a first part, even if its name looks like a later one's.
    pub fn is_continuation(&self) -> bool {
        self.label.as_ref().is_some_and(|label| label.continues.is_some())
    }

    /// The value of [`Label::continues`] for this part.
    pub async fn previous_writer(&self) -> Result<Option<String>, Problem> {
        let Some(location) = self.location().previous_part() else { return Ok(None) };
        Ok(Some(Self::read(self.client.at(location)).await?.label.map(|label| label.cluster_id).unwrap_or_default()))
    }

    /// This part and those that go on from it, the latest first.
    pub async fn with_later(&self) -> Result<Vec<Self>, Problem> {
        let mut parts = vec![self.clone()];
        loop {
            let next = Self::read(self.client.at(parts[0].location().next_part())).await?;
            if !next.is_continuation() {
                return Ok(parts);
            }
            parts.insert(0, next);
        }
    }

    /// The parts that this one goes on from, the earliest first.
    async fn earlier(&self) -> Result<Vec<Self>, Problem> {
        let mut parts: Vec<Self> = Vec::new();
        while let later = parts.first().unwrap_or(self)
            && let Some(writer) = later.label.as_ref().and_then(|label| label.continues.as_ref())
            && let Some(location) = later.location().previous_part()
            && let previous = Self::read(self.client.at(location)).await?
            && previous.label.as_ref().is_some_and(|label| label.cluster_id == *writer)
        {
            parts.insert(0, previous);
        }
        Ok(parts)
    }

    /// Deletes the files of the earlier parts. Their labels stay, and lead a restore on to this one.
    pub async fn expire_earlier(&self) -> Result<(), Problem> {
        for part in self.earlier().await? {
            part.client.erase_all_but(LABEL_FILE).await?;
        }
        Ok(())
    }

    /// Deletes the earlier parts and this one, in an order that lets another try find what is left.
    pub async fn erase(&self) -> Result<(), Problem> {
        for part in self.earlier().await?.iter().chain([self]) {
            part.client.erase_all_but(LABEL_FILE).await?;
            part.client.delete(part.location().note_path(LABEL_FILE)).await?;
        }
        Ok(())
    }
}
