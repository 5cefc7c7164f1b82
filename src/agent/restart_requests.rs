//! `fdb-agent restart`, which asks the running agent through a socket that only its own pod can reach.

use std::path::Path;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{mpsc, oneshot};

use super::failed;
use super::supervisor::Event;
use crate::problem::{Problem, Reason, Step};

/// A request is one byte, which says whether to skip the hand-over. The answer is JSON.
pub async fn serve(socket: std::path::PathBuf, events: mpsc::Sender<Event>) {
    // An earlier container of this pod has left its own.
    let _ = std::fs::remove_file(&socket);
    let listener = match UnixListener::bind(&socket) {
        Ok(listener) => listener,
        Err(error) => return tracing::warn!(%error, socket = %socket.display(), "restarts cannot be asked for"),
    };
    while let Ok((mut stream, _)) = listener.accept().await {
        let Ok(at_once) = stream.read_u8().await else { continue };
        let (answer, answered) = oneshot::channel();
        let _ = events.send(Event::RestartRequested { at_once: at_once != 0, answer }).await;
        if let Ok(outcome) = answered.await {
            let _ = stream.write_all(&serde_json::to_vec(&outcome).unwrap_or_default()).await;
        }
    }
}

/// Returns what became of the roles, once the processes have been stopped.
pub async fn ask(socket: &Path, at_once: bool) -> Result<String, Problem> {
    let exchange = async {
        let (mut stream, mut answer) = (UnixStream::connect(socket).await?, Vec::new());
        stream.write_u8(at_once.into()).await?;
        stream.read_to_end(&mut answer).await?;
        Ok::<Result<String, String>, std::io::Error>(serde_json::from_slice(&answer)?)
    };
    let outcome = exchange.await.map_err(|error| failed("the agent does not answer", &error).file(socket.display()))?;
    outcome.map_err(|why| Problem::new(Step::RestartProcesses, Reason::AgentFailed, why))
}
