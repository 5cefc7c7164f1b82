//! The official operator's flags that mean nothing here. They are taken, so that its Deployment's arguments can be kept.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, Error, FromArgMatches};

pub const WITHOUT_EFFECT: &[&str] = &[
    "cache-database-status",
    "cleanup-old-cli-logs",
    "cli-timeout",
    "cluster-label-key-for-node-trigger",
    "compress",
    "enable-leader-election",
    "enable-node-index",
    "enable-recovery-state",
    "enable-restart-incompatible-processes",
    "get-timeout",
    "global-synchronization-wait-duration",
    "high-run-loop-busy-threshold",
    "leader-election-lease-duration",
    "leader-election-renew-deadline",
    "leader-election-retry-period",
    "log-file",
    "log-file-max-age",
    "log-file-max-size",
    "log-file-min-age",
    "log-file-permission",
    "maintenance-list-stale-duration",
    "maintenance-list-wait-duration",
    "max-cli-timeout",
    "max-concurrent-reconciles",
    "max-old-log-files",
    "minimum-age-for-terminal-pod-deletion",
    "minimum-recovery-time-for-exclusion",
    "minimum-recovery-time-for-inclusion",
    "minimum-required-uptime-for-cc-bounce",
    "minimum-uptime-for-configuration-changes",
    "minimum-uptime-for-coordinator-change-with-missing-process",
    "minimum-uptime-for-coordinator-change-with-undesired-process",
    "pod-update-method",
    "post-timeout",
    "replace-on-security-context-change",
    "server-side-apply",
    "use-future-defaults",
    "zap-devel",
    "zap-encoder",
    "zap-log-level",
    "zap-stacktrace-level",
    "zap-time-encoding",
];

/// The flags of [`WITHOUT_EFFECT`] that were given.
#[derive(Debug)]
pub struct Idle(pub Vec<&'static str>);

impl FromArgMatches for Idle {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, Error> {
        Ok(Self(WITHOUT_EFFECT.iter().copied().filter(|flag| matches.contains_id(flag)).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), Error> {
        Self::from_arg_matches(matches).map(|given| *self = given)
    }
}

impl Args for Idle {
    fn augment_args(command: Command) -> Command {
        command.args(
            WITHOUT_EFFECT
                .iter()
                .map(|flag| Arg::new(flag).long(flag).action(ArgAction::Append).num_args(0..=1).hide(true)),
        )
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}
