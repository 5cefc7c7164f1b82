//! Objects that are restored, copied or deleted, operators that come and go, and disks that fill.

use jiff::SignedDuration;
use serde_json::json;

use super::{Story, can_lose_a_volume, edits, has_record_copy};
use crate::model::accidents::OTHERS_FINALIZER;
use crate::model::world::{CLAIM, CLUSTER};
use crate::support::{longest_stall, parameters, reasons};
use crate::upgrades::connected;

impl Story {
    pub(super) fn accident(&mut self) -> Option<String> {
        let claim = self.any(CLAIM)?;
        let world = &mut self.world;
        let is_calm =
            world.status.is("Ready") && world.lost_nodes.is_empty() && world.record.as_ref()?.takeover.is_none();
        let what = match world.random.u8(..11) {
            0 | 1 if has_record_copy(world) => match self.backup.take() {
                Some(saved) => {
                    world.put_back(&saved);
                    "put back older ConfigMaps"
                }
                None => {
                    self.backup = Some(world.save(&["ConfigMap"]));
                    "save the ConfigMaps"
                }
            },
            2 if world.record.as_ref()?.has_started() => {
                let mut copy = world.copy_elsewhere();
                copy.run_until(|status| {
                    reasons(status).iter().any(|reason| ["CopyOfAnother", "InvalidSpec"].contains(reason))
                });
                copy.run_for(9);
                "copy it to another Kubernetes cluster"
            }
            choice @ (3 | 4) if is_calm => {
                // The copies of the record follow it by a reconcile.
                let mishaps = std::mem::take(&mut world.operator.mishaps);
                world.operator.crash_at = None;
                world.run_for(12);
                world.operator.mishaps = mishaps;
                if !world.status.is("Ready") {
                    return None;
                }
                let (spec, mut parts) =
                    (world.spec().clone(), [CLUSTER, "ConfigMap", "Secret", CLAIM].map(|kind| world.save(&[kind])));
                world.delete_namespace();
                world.witness.last_fault = Some(world.now);
                if choice == 3 {
                    world.apply(spec);
                    world.run_for(6);
                    world.recover();
                    return Some("delete the namespace, and recover it".into());
                }
                world.random.shuffle(&mut parts);
                for part in &parts {
                    world.put_back(part);
                    world.run_for(6);
                }
                "delete the namespace, and restore it a kind at a time"
            }
            5 if self.has_losses && can_lose_a_volume(world) && world.lost_nodes.is_empty() => {
                world.remove("Pod", claim.trim_end_matches("-data"));
                world.agents.remove(claim.trim_end_matches("-data"));
                world.empty_volume(&claim);
                world.witness.last_fault = Some(world.now);
                return Some(format!("empty {claim}"));
            }
            6 if world.lost_nodes.is_empty() => {
                let spec = world.spec().clone();
                world.edit(json!({"metadata": {"finalizers": [OTHERS_FINALIZER]}}));
                world.delete(CLUSTER, "db");
                world.run_for(24);
                world.edit(json!({"metadata": {"finalizers": null}}));
                world.run_for(9);
                world.apply(spec);
                "delete the resource under a finalizer, and apply it again"
            }
            7 if world.installations.running.len() == 1 => {
                world.installations.running.extend([("first", None), ("second", None)]);
                world.run_for(3);
                world.installations.annotated = None;
                "install a second operator, and replace the resource's annotations"
            }
            7 => {
                world.installations.running.remove(world.installations.last_to_act?);
                world.run_for(36);
                "uninstall the operator that manages it"
            }
            8 if is_calm && *world.spec() == self.sound && world.faults.is_empty() && can_lose_a_volume(world) => {
                let storage = world.agents.values_mut().filter(|agent| agent.report.member.contains("storage"));
                storage.for_each(|agent| agent.report.low_on_space = true);
                world.run_for(12);
                let size = format!("{}G", 200 + world.versions);
                json_patch::merge(
                    &mut self.sound,
                    &edits::claim(json!({"resources": {"requests": {"storage": size}}})),
                );
                world.set_spec(self.sound.clone());
                world.run_until(|status| !reasons(status).contains(&"DiskNearlyFull"));
                "fill the disks, and raise their size"
            }
            9 if is_calm && world.record.as_ref()?.running_version.minor == 3 => {
                world.database.clients = connected(&[(1, "billing", "7.3.79 7.5.0")]);
                world.edit_spec(json!({"version": "7.4.6"}));
                world.run_for(45);
                assert_eq!(world.record.as_ref()?.running_version.minor, 3, "a client is cut off");
                world.database.clients = Default::default();
                world.set_spec(self.sound.clone());
                "ask for an upgrade that a client cannot follow"
            }
            10 if is_calm && *world.spec() == self.sound && world.faults.is_empty() => {
                // The limit is the operator's own, so no call fails here and each takes as long as a real one.
                let mishaps = std::mem::take(&mut world.operator.mishaps);
                let tick = std::mem::replace(&mut world.tick, SignedDuration::from_millis(500));
                world.edit_spec(parameters("general", json!(["knob_stall=1"])));
                let seconds = longest_stall(world, 120);
                assert!(seconds <= 60, "rule 13: options stopped commits for {seconds} s");
                (world.operator.mishaps, world.tick) = (mishaps, tick);
                "set options that stop commits, and wait"
            }
            _ => return None,
        };
        Some(what.into())
    }
}
