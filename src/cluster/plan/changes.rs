//! Names the edits that the operator cannot make to a cluster that has started.

use strum::IntoEnumIterator;

use super::Pass;
use crate::cluster::member::{Member, list};
use crate::cluster::names::{INPUTS_ANNOTATION, annotation};
use crate::cluster::resources::claim;
use crate::fdb::ProcessClass;
use crate::problem::{Problem, Reason, Step};
use crate::protocol::Running;

const REVERT: &str = "This cannot be changed yet; restore the earlier value.";
pub const STOP_AND_START: &str = "Set spec.stopped and clear it again to apply this, or restore the earlier value.";

pub fn name_unapplied(pass: &mut Pass) {
    let (desired, record) = (pass.desired, pass.record);
    let mut changes: Vec<(String, String, &str)> = Vec::new();
    let mut name = |field: &str, cause: String, help| changes.push((format!("spec.{field}"), cause, help));

    if desired.version != record.running_version {
        name("version", format!("the cluster runs {}", record.running_version), REVERT);
    }
    if desired.id_prefix() != record.id_prefix {
        name(
            "processGroupIDPrefix",
            format!("members have the prefix {:?}", record.id_prefix.as_deref().unwrap_or_default()),
            REVERT,
        );
    }
    if desired.dns_domain != record.dns_domain {
        name("routing.dnsDomain", format!("coordinators are named under {}", record.dns_domain), REVERT);
    }
    if desired.tls.source.as_ref().is_some_and(|source| *source != pass.next.tls.source) {
        name("tls", "running pods cannot move to or from hand-wired files".into(), STOP_AND_START);
    }
    for class in ProcessClass::iter() {
        let count = record.count(class);
        if count > desired.counts.get(&class).map_or(0, |wanted| *wanted as usize) {
            name(
                &format!("processCounts.{class}"),
                format!("the class has {count} members, and none is removed"),
                REVERT,
            );
        }
        if let Some(member) =
            record.members.iter().find(|m| m.class == class && m.servers != desired.servers_per_pod(class))
        {
            let field = if class == ProcessClass::Storage { "storageServersPerPod" } else { "logServersPerPod" };
            name(field, format!("existing {class} pods run {}", member.servers), REVERT);
        }
    }
    if let Some(live) =
        pass.snapshot.status().and_then(|status| status.configuration.as_ref()).filter(|_| desired.may_configure())
    {
        for (key, value) in desired.configuration.differences(live) {
            let help =
                "The operator does not reconfigure a database yet; restore the value, or run `configure` with fdbcli.";
            name(&format!("databaseConfiguration.{key}"), format!("the database has {value}"), help);
        }
    }

    let has_older_options = |member: &&Member| {
        let differs =
            |run: &Running| desired.arguments.get(&member.class).is_some_and(|wanted| *wanted != run.arguments);
        member.report().is_some_and(|report| report.is_ready() && report.running().any(differs))
    };
    let ids = list(pass.members.iter().filter(has_older_options).map(|member| &member.id));
    if !ids.is_empty() && !desired.is_stopped() {
        name("processes", format!("the options of {ids} are from before the last edit"), STOP_AND_START);
    }
    for (field, cause, help) in changes {
        pass.problem(Problem::new(Step::ApplyChanges, Reason::ChangeNotApplied, cause).field(field).help(help));
    }
    name_older_claims(pass);
}

/// Only a warning: members added since have the new template, so no template could satisfy them all.
fn name_older_claims(pass: &mut Pass) {
    let is_older = |member: &&Member| {
        let digest = |metadata| annotation(metadata, INPUTS_ANNOTATION).map(str::to_owned);
        let wanted = claim::build(&pass.stamp, pass.desired, member);
        member.claim.is_some_and(|claim| digest(&claim.metadata) != digest(&wanted.metadata))
    };
    let ids = list(pass.members.iter().filter(is_older).map(|member| &member.id));
    if !ids.is_empty() {
        let cause = format!("it applies to new claims only; those of {ids} were made from another");
        let problem = Problem::new(Step::ApplyChanges, Reason::FieldNotSupported, cause);
        pass.problem(problem.field("spec.processes.*.volumeClaimTemplate"));
    }
}
