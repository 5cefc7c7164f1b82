//! Processes, pods, nodes and single objects that fail or are lost.

use jiff::SignedDuration;
use serde_json::json;

use super::{Story, can_lose_a_volume, has_record_copy};
use crate::model::world::{CLAIM, CLUSTER, Fault};

impl Story {
    pub(super) fn fault(&mut self) -> Option<String> {
        let (pod, volume) = (self.any("Pod")?, self.any(CLAIM)?);
        let world = &mut self.world;
        let node = world.agents.get(&pod).map(|agent| agent.node.clone());
        let choice = world.random.u8(..19);
        let what = match choice {
            0 => {
                world.agents.get_mut(&pod)?.kill(world.now, "");
                format!("kill {pod}")
            }
            1 => {
                world.delete("Pod", &pod);
                format!("delete {pod}")
            }
            2 => format!("evict {pod}: {}", world.evict(&pod)),
            18 => {
                world.evict(&pod);
                world.advance();
                let other = world.random.choice(world.agents.keys().cloned().collect::<Vec<_>>())?;
                world.agents.get_mut(&other)?.kill(world.now, "");
                format!("evict {pod}, and kill {other} while it hands over")
            }
            3 => {
                world.delete_every("Pod");
                "delete every pod".into()
            }
            4 if world.lost_nodes.is_empty() => {
                world.lost_nodes.insert(node.clone()?, world.now);
                format!("lose node {}", node?)
            }
            5 if world.tainted_nodes.is_empty() && world.nodes > 0 => {
                world.tainted_nodes.insert(node.clone()?);
                format!("taint node {}", node?)
            }
            6 => {
                let fault = world.random.choice([
                    Fault::Crashing,
                    Fault::Unschedulable,
                    Fault::RefusedAtAdmission,
                    Fault::RejectedByKubelet,
                    Fault::Slow(40),
                ])?;
                world.faults.insert(pod.clone(), fault);
                format!("{fault:?} on {pod}")
            }
            7 => {
                world.dns_is_down = true;
                world.run_for(30);
                world.dns_is_down = false;
                "DNS was down".into()
            }
            8 => {
                let objects = [
                    ("Service", "db"),
                    ("Service", &pod),
                    ("ConfigMap", "db-orders"),
                    ("ConfigMap", "db-config"),
                    ("PodDisruptionBudget", "db"),
                    ("Secret", "db-agent"),
                ];
                let (kind, name) = world.random.choice(objects)?;
                world.remove(kind, name);
                format!("delete {kind} {name}")
            }
            9 if has_record_copy(world) => {
                world.remove("ConfigMap", "db-state");
                "delete the record".into()
            }
            10 if world.lost_nodes.is_empty() => {
                let spec = world.spec().clone();
                world.delete(CLUSTER, "db");
                world.run_for(9);
                world.apply(spec);
                "delete the resource and apply it again".into()
            }
            11 if self.has_losses && can_lose_a_volume(world) => {
                world.delete(CLAIM, &volume);
                world.delete("Pod", volume.trim_end_matches("-data"));
                format!("lose {volume}")
            }
            12 => {
                (0..20).for_each(|_| world.advance());
                "the operator missed a minute of events".into()
            }
            13 if self.has_tls && world.record.as_ref()?.tls.enabled => {
                let what = world.random.choice(["leaf", "ca", "revoke:backup"])?;
                world.edit(json!({"metadata": {"annotations": {"foundationdb.org/rotate-tls": what}}}));
                format!("ask for {what}")
            }
            16 if world.database.string.is_some() => {
                world.database.lists_nothing_until = Some(world.now + SignedDuration::from_secs(120));
                "status lists no process for two minutes".into()
            }
            17 if world.has_network_volumes && can_lose_a_volume(world) && world.lost_nodes.is_empty() => {
                world.cordoned_nodes = (2..=world.nodes).map(|number| format!("n{number}")).collect();
                world.delete_every("Pod");
                world.run_for(45);
                world.cordoned_nodes.clear();
                "every node went down, and one came back first".into()
            }
            14 | 15 if !world.faults.is_empty() || !world.lost_nodes.is_empty() || !world.tainted_nodes.is_empty() => {
                self.mend();
                "mend".into()
            }
            _ => return None,
        };
        if matches!(choice, 0..=4 | 6 | 11 | 17 | 18) {
            self.world.witness.last_fault = Some(self.world.now);
        }
        Some(what)
    }
}
