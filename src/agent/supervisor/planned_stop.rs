//! Stops processes for the end of the pod or for `kubectl fdb restart`, once their roles have moved.

use tokio::sync::oneshot;

use super::{Event, Supervisor};
use crate::agent::hand_over::HandOver;
use crate::agent::process::Process;
use crate::runtime::OwnedTask;

/// Where to say what came of a restart: what became of the roles, or why nothing was restarted.
pub type RestartAnswer = oneshot::Sender<Result<String, String>>;

impl Supervisor {
    pub(super) fn restart_on_request(&mut self, at_once: bool, answer: RestartAnswer) {
        match self.launch() {
            Err(why) => drop(answer.send(Err(format!("its processes could not start again: {why}")))),
            Ok(_) if !self.processes.iter().any(Process::is_alive) => drop(answer.send(Err("nothing runs".into()))),
            Ok(_) => {
                self.restart_answers.push(answer);
                match at_once {
                    true => self.finish_planned_stop(Err("several zones restart together".into())),
                    false => self.begin_planned_stop(),
                }
            }
        }
    }

    pub(super) fn begin_planned_stop(&mut self) {
        if self.hand_over.is_some() {
            return;
        }
        match self.prepare_hand_over() {
            Err(why) => self.finish_planned_stop(Err(why)),
            Ok(hand_over) => {
                let events = self.events.clone();
                let task = async move { drop(events.send(Event::HandedOver(hand_over.run().await)).await) };
                self.hand_over = Some(OwnedTask::spawn(task));
            }
        }
    }

    fn prepare_hand_over(&self) -> Result<HandOver, String> {
        if !self.orders.get().is_some_and(|orders| orders.may_hand_over) {
            return Err("spec.handOverRoles is false, or deletionMode is All".into());
        }
        let launch = self.launch()?;
        let listening = self.processes.iter().filter_map(|process| {
            let running = process.report.running.as_ref().filter(|running| running.listening)?;
            Some((process.run_id.clone(), running.command_digest.clone()))
        });
        let (runs, command_digests): (Vec<String>, Vec<String>) = listening.unzip();
        if runs.is_empty() {
            return Err("no process listens".into());
        }
        let (settings, programs) = (self.settings.clone(), launch.programs.folder);
        Ok(HandOver { settings, programs, zone: launch.zone, runs, command_digests })
    }

    /// The processes stop whatever the outcome, as only that ends their exclusion.
    pub(super) fn finish_planned_stop(&mut self, outcome: Result<(), String>) {
        self.hand_over = None;
        self.processes.iter_mut().for_each(Process::stop);
        let told = match outcome {
            Ok(()) => "its roles were handed over first".into(),
            Err(why) => format!("its roles were not handed over first, as {why}"),
        };
        tracing::info!("stopping fdbserver; {told}");
        self.restart_answers.drain(..).for_each(|answer| drop(answer.send(Ok(told.clone()))));
    }
}
