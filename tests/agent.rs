//! The agent as a program, with a shell script for fdbserver.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::fs;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::Duration;

use fdb_operator::fdb::ProcessClass;
use fdb_operator::pod_client::Credentials;
use fdb_operator::problem::Reason;
use fdb_operator::protocol::*;
use fdb_operator::tls::Bundle;
use fdb_operator::tls::issue::{Request, issue};
use fdb_operator::tls::pinned::Identity;
use jiff::{SignedDuration, Timestamp};

/// Keeps a fake `fdbserver` alive while its agent is, and ends it with the pod's files if the agent had gone already.
const LIVE: &str = "while kill -0 $PPID && [ -e $0 ]; do sleep 0.1; done";

const CALL: Duration = Duration::from_secs(20);

fn identity(name: &str) -> Bundle {
    issue(&Request::ca(name, SignedDuration::from_hours(1)), None, Timestamp::now()).unwrap()
}

fn orders(generation: u64, state: MemberState) -> Orders {
    Orders {
        generation,
        cluster_id: "ours".into(),
        version: "7.3.79".parse().ok(),
        connection_string: Some("db:new@host:4500:tls".parse().unwrap()),
        superseded: vec!["old".into()],
        tls_from: Some(TlsFrom::Operator),
        members: [(
            "log-1".into(),
            MemberOrders {
                class: ProcessClass::Log,
                servers: 1,
                state,
                zone: None,
                arguments: None,
                is_inherited: false,
                labels: None,
                has_data: false,
                pod_uid: Some("original".into()),
                lacked_variable: None,
            },
        )]
        .into(),
        ..Orders::default()
    }
}

struct Pod {
    root: tempfile::TempDir,
    address: SocketAddr,
    operator: Credentials,
    agent: Option<tokio::process::Child>,
    flags: &'static str,
}

impl Pod {
    fn new(state: MemberState) -> Self {
        let (own, operator) = (identity("agent"), Identity::new(&identity("operator")).unwrap());
        let list = AccessList {
            generation: 1,
            operator_keys: [operator.key_fingerprint.clone()].into(),
            ..AccessList::default()
        };
        let operator =
            Credentials { identities: vec![operator], agent_keys: [own.leaf().unwrap().key_fingerprint].into() };
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
        let pod = Self { root: tempfile::tempdir().unwrap(), address, operator, agent: None, flags: "" };
        for folder in [layout::DATA, layout::RUN, layout::PROGRAMS, layout::TRACE_LOGS] {
            fs::create_dir_all(pod.path(folder)).unwrap();
        }
        let server = pod.path("/usr/bin/fdbserver");
        fs::write(&server, format!("#!/bin/sh\necho \"$@\" >$0.new; mv $0.new $0.arguments\n{LIVE}\n")).unwrap();
        fs::set_permissions(server, PermissionsExt::from_mode(0o755)).unwrap();
        pod.mount(layout::ACCESS, &Access { identity: own, list });
        pod.mount(
            layout::ACTIVE_TLS,
            &ActiveTls { generation: 1, grace_from: None, bundle: identity("db"), client_roots: 0 },
        );
        pod.mount(layout::ORDERS, &orders(1, state));
        pod
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(&path[1..])
    }

    /// As the kubelet does: a new folder behind `..data`.
    fn mount(&self, at: &str, document: &impl Document) {
        let folder = self.path(at).join(format!("..{}", document.generation()));
        fs::create_dir_all(&folder).unwrap();
        document.to_entries().iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
        symlink(folder, self.path(at).join("..next")).unwrap();
        fs::rename(self.path(at).join("..next"), self.path(at).join("..data")).unwrap();
    }

    /// Starts the container, or restarts it.
    async fn boot(&mut self, silence: u32) {
        if let Some(mut earlier) = self.agent.take() {
            earlier.kill().await.unwrap();
        }
        let flags = format!(
            "run --member=log-1 --ip=127.0.0.1 --node=n --machine=n --zone=z --dns-name=d --memory-limit=1073741824 \
             --readiness-port=0 --port={} --operator-silence={silence} --root",
            self.address.port()
        );
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_fdb-agent"));
        command
            .args(flags.split_whitespace())
            .arg(self.root.path())
            .args(self.flags.split_whitespace())
            .env("RUST_LOG", "off")
            .kill_on_drop(true);
        self.agent = Some(command.stderr(std::process::Stdio::null()).spawn().unwrap());
    }

    async fn until(&self, test: impl Fn(&Report) -> bool) -> Report {
        for _ in 0..300 {
            match self.operator.call(self.address, REPORT_PATH, &Watch::default(), CALL).await {
                Ok(report) if test(&report) => return report,
                _ => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
        panic!("the agent never got there");
    }

    async fn send(&self, command: Command) -> Result<Report, String> {
        self.until(|_| true).await;
        self.operator.call(self.address, COMMAND_PATH, &command, CALL).await
    }
}

#[tokio::test]
async fn only_a_member_that_has_run_starts_without_the_operator() {
    for (state, starts) in [(MemberState::Run, true), (MemberState::New, false), (MemberState::Stopped, false)] {
        let mut pod = Pod::new(state);
        pod.boot(2).await;
        assert_eq!(pod.until(|_| true).await.start, None);
        tokio::time::sleep(Duration::from_secs(4)).await;
        assert_eq!(pod.until(|_| true).await.running().count(), usize::from(starts), "{state:?}");
    }
}

#[tokio::test]
async fn a_restarted_container_keeps_the_pushed_orders_and_starts_at_once() {
    let mut pod = Pod::new(MemberState::New);
    fs::write(pod.path(layout::DATA).join("cluster-id"), "ours").unwrap();
    fs::write(pod.path(layout::DATA).join("fdb.cluster"), "# a comment\ndb:old@gone:4501\n").unwrap();
    pod.boot(600).await;
    pod.send(Command::Orders(orders(5, MemberState::New))).await.unwrap();
    assert_eq!(pod.send(Command::Orders(orders(4, MemberState::Stopped))).await.unwrap().generations.orders, 5);
    pod.send(Command::Start(Timestamp::now())).await.unwrap();
    assert_eq!(fs::read_to_string(pod.path(layout::DATA).join("fdb.cluster")).unwrap(), "db:new@host:4500:tls");

    pod.boot(600).await;
    let report = pod.until(|_| true).await;
    assert_eq!((report.generations.orders, report.running().count()), (5, 1));
    pod.mount(layout::ORDERS, &orders(6, MemberState::Stopped));
    pod.until(|report| report.start.is_none() && report.running().count() == 0).await;
}

#[tokio::test]
async fn bad_files_never_replace_the_last_good_ones() {
    let mut pod = Pod::new(MemberState::New);
    pod.boot(600).await;
    let good = pod.until(|_| true).await.tls.unwrap();
    let key = || fs::read_to_string(pod.path(layout::RUN_TLS).join("tls.key")).unwrap();
    let (before, bundle) = (key(), Bundle { key: identity("other").key, ..identity("db") });
    let report =
        pod.send(Command::Tls(ActiveTls { generation: 2, grace_from: None, bundle, client_roots: 0 })).await.unwrap();
    assert_eq!((report.problems[0].reason, key()), (Reason::KeyMismatch, before));
    pod.boot(600).await;
    assert_eq!(pod.until(|_| true).await.tls, Some(good));
}

#[tokio::test]
async fn another_databases_volume_is_never_started_on() {
    let mut pod = Pod::new(MemberState::Run);
    fs::create_dir(pod.path(layout::DATA).join("1")).unwrap();
    fs::write(pod.path(layout::DATA).join("1/storage-abc.sqlite"), "data").unwrap();
    pod.boot(0).await;
    assert!(pod.send(Command::Start(Timestamp::now())).await.unwrap_err().contains("could erase"));
    let report = pod.until(|_| true).await;
    assert_eq!((report.problems[0].reason, report.start), (Reason::ForeignData, None));
}

#[tokio::test]
async fn an_inherited_volume_is_started_on_only_if_it_is_of_this_database() {
    for (is_inherited, kept, starts) in [
        (true, "db:earlier@host:4500", true),
        (true, "other:new@host:4500", false),
        (false, "db:new@host:4500:tls", false),
    ] {
        let (mut pod, mut orders) = (Pod::new(MemberState::New), orders(2, MemberState::New));
        orders.members.get_mut("log-1").unwrap().is_inherited = is_inherited;
        pod.mount(layout::ORDERS, &orders);
        fs::write(pod.path(layout::DATA).join("fdb.cluster"), format!("# a comment\n{kept}\n")).unwrap();
        pod.boot(600).await;
        assert_eq!(pod.send(Command::Start(Timestamp::now())).await.is_ok(), starts, "{is_inherited} {kept}");
    }
}

#[tokio::test]
async fn an_image_of_another_minor_version_is_never_started() {
    let mut pod = Pod::new(MemberState::Run);
    fs::write(pod.path(layout::VERSION_FILE), "7.4.6\n").unwrap();
    pod.boot(0).await;
    assert!(pod.send(Command::Start(Timestamp::now())).await.unwrap_err().contains("the image has FoundationDB 7.4.6"));
}

fn stage(pod: &Pod, version: &str, on_version_check: &str) {
    let folder = pod.path(layout::SHARED_BINARIES).join("bin").join(version);
    fs::create_dir_all(&folder).unwrap();
    for name in ["fdbserver", "fdbcli"] {
        let script = format!("#!/bin/sh\n[ $1 != --version ] || {{ {on_version_check}; }}\n{LIVE}\n");
        fs::write(folder.join(name), script).unwrap();
        fs::set_permissions(folder.join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
}

#[tokio::test]
async fn a_staged_version_runs_only_once_it_is_ordered_and_then_also_with_no_operator() {
    let (old, new) = ("7.3.79".parse().unwrap(), "7.4.6".parse().unwrap());
    let runs = |version| move |report: &Report| report.running().any(|run| run.version == Some(version));
    let mut pod = Pod::new(MemberState::Run);
    fs::write(pod.path(layout::VERSION_FILE), "7.3.79\n").unwrap();
    stage(&pod, "7.4.6", "exit 0");
    stage(&pod, "7.5.0", "echo no such library >&2; exit 127");
    pod.boot(2).await;
    pod.send(Command::Start(Timestamp::now())).await.unwrap();
    let report = pod.until(|report| report.has_version(new)).await;
    assert!(runs(old)(&report) && !report.has_version("7.5.0".parse().unwrap()));
    assert!(report.staged.unwrap()[1].fault.as_ref().unwrap().contains("no such library"));

    pod.send(Command::Orders(Orders { version: Some(new), ..orders(2, MemberState::Run) })).await.unwrap();
    tokio::time::sleep(Duration::from_secs(6)).await;
    assert!(runs(new)(&pod.until(|_| true).await));
    pod.boot(600).await;
    assert!(runs(new)(&pod.until(|_| true).await));
}

#[tokio::test]
async fn each_side_admits_only_the_listed_key() {
    let mut pod = Pod::new(MemberState::New);
    pod.boot(600).await;
    pod.until(|_| true).await;
    let stranger =
        Credentials { identities: vec![Identity::new(&identity("operator")).unwrap()], ..pod.operator.clone() };
    let expects_another = Credentials { agent_keys: ["another".into()].into(), ..pod.operator.clone() };
    for credentials in [stranger, expects_another] {
        assert!(
            credentials
                .call(pod.address, REPORT_PATH, &Watch::default(), CALL)
                .await
                .unwrap_err()
                .starts_with("TLS failed")
        );
    }
}

#[tokio::test]
async fn a_kept_connection_needs_no_handshake_and_ends_when_its_key_is_no_longer_listed() {
    let mut pod = Pod::new(MemberState::New);
    pod.boot(600).await;
    pod.until(|_| true).await;
    let mut kept = None;
    let mut watch = async |caller: &Credentials| {
        caller.ask_on::<Report>(&mut kept, pod.address, REPORT_PATH, &Watch::default(), CALL).await
    };
    watch(&pod.operator).await.unwrap();
    watch(&Credentials::default()).await.unwrap();

    let list = AccessList { generation: 2, operator_keys: ["another".into()].into(), ..AccessList::default() };
    assert_eq!(
        pod.send(Command::Access(Access { identity: identity("agent"), list })).await.unwrap().generations.access,
        2
    );
    assert!(watch(&pod.operator).await.unwrap_err().starts_with("TLS failed"));
}

#[tokio::test]
async fn the_command_line_has_the_chosen_addresses_and_the_labels_of_this_node() {
    let labelled = |generation, node: &str| {
        let mut orders = orders(generation, MemberState::New);
        let own = orders.members.get_mut("log-1").unwrap();
        own.arguments = Some(vec!["--locality_data_hall=$NODE_LABEL_HALL".into()]);
        own.labels = Some(NodeLabels { node: node.into(), values: [("NODE_LABEL_HALL".into(), "h2".into())].into() });
        Command::Orders(orders)
    };
    let mut pod = Pod::new(MemberState::New);
    pod.flags = "--ip-family=IPv6";
    pod.boot(600).await;
    assert_eq!(pod.until(|report| !report.problems.is_empty()).await.problems[0].reason, Reason::AddressUnusable);

    pod.flags = "--ip-family=IPv6 --ips=127.0.0.1,::1 --public-ip=fd00::7";
    pod.boot(600).await;
    assert!(!pod.send(labelled(2, "another")).await.unwrap().can_start);
    assert_eq!(pod.send(labelled(3, "n")).await.unwrap().hall, "h2");
    pod.send(Command::Start(Timestamp::now())).await.unwrap();
    let written = pod.path("/usr/bin/fdbserver.arguments");
    pod.until(|_| written.exists()).await;
    let line = fs::read_to_string(written).unwrap();
    for option in ["--public_address=[fd00::7]:4500:tls", "--listen_address=[::1]:4500:tls", "--locality_data_hall=h2"]
    {
        assert!(line.contains(option), "{line}");
    }
}

#[tokio::test]
async fn new_addresses_reach_the_cluster_file_only_between_two_runs() {
    let at = |generation, ip: &str| {
        let connection_string = format!("db:same@{ip}:4500:tls").parse().ok();
        Command::Orders(Orders { connection_string, ..orders(generation, MemberState::New) })
    };
    let mut pod = Pod::new(MemberState::New);
    let file = pod.path(layout::DATA).join("fdb.cluster");
    fs::write(pod.path(layout::DATA).join("cluster-id"), "ours").unwrap();
    fs::write(&file, "db:same@127.0.0.2:4500:tls").unwrap();
    pod.boot(600).await;
    pod.send(at(2, "127.0.0.2")).await.unwrap();
    pod.send(Command::Start(Timestamp::now())).await.unwrap();
    pod.send(at(3, "127.0.0.3")).await.unwrap();
    assert!(fs::read_to_string(&file).unwrap().contains("127.0.0.2"));
    pod.send(Command::Restart).await.unwrap();
    let report = pod.until(|report| report.processes[0].last_exit.is_some() && report.running().count() == 1).await;
    assert_eq!(fs::read_to_string(&file).unwrap(), "db:same@127.0.0.3:4500:tls");
    assert_eq!(report.cluster_file, "db:same@127.0.0.3:4500:tls".parse().ok());
}

fn has_problem(reason: Reason) -> impl Fn(&Report) -> bool {
    move |report| report.problems.iter().any(|problem| problem.reason == reason)
}

fn runs(report: &Report) -> bool {
    report.running().next().is_some()
}

#[tokio::test]
async fn a_copy_of_the_pod_does_not_start_by_itself() {
    let mut pod = Pod::new(MemberState::Run);
    pod.flags = "--pod-uid=copy";
    pod.boot(0).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert!(pod.until(|report| report.can_start).await.start.is_none());
    pod.flags = "--pod-uid=original";
    pod.boot(0).await;
    pod.until(runs).await;
}

#[tokio::test]
async fn a_volume_that_has_lost_its_data_is_neither_marked_nor_started_on() {
    let (mut pod, mut joined) = (Pod::new(MemberState::Run), orders(2, MemberState::Run));
    joined.members.values_mut().for_each(|member| member.has_data = true);
    pod.mount(layout::ORDERS, &joined);
    pod.boot(0).await;
    assert!(!pod.until(has_problem(Reason::VolumeEmpty)).await.can_start);
    assert_eq!(fs::read_dir(pod.path(layout::DATA)).unwrap().count(), 0);
    fs::create_dir(pod.path(layout::DATA).join("1")).unwrap();
    fs::write(pod.path(layout::DATA).join("1/processId"), "").unwrap();
    pod.until(runs).await;
}

#[tokio::test]
async fn no_earlier_minor_version_starts_on_a_volume_that_a_later_one_has_used() {
    let mut pod = Pod::new(MemberState::Run);
    fs::write(pod.path(layout::VERSION_FILE), "7.4.6").unwrap();
    pod.mount(layout::ORDERS, &Orders { version: "7.4.6".parse().ok(), ..orders(2, MemberState::Run) });
    pod.boot(0).await;
    pod.until(runs).await;
    fs::write(pod.path(layout::VERSION_FILE), "7.3.79").unwrap();
    pod.mount(layout::ORDERS, &orders(3, MemberState::Run));
    pod.boot(0).await;
    let report = pod.until(has_problem(Reason::WrongImageVersion)).await;
    assert!(!runs(&report) && report.volume_version == "7.4.6".parse().ok());
}

#[tokio::test]
async fn a_separated_copy_never_starts_with_the_originals_coordinators() {
    for (id, is_known) in [("new", true), ("old", true), ("later", false)] {
        let mut pod = Pod::new(MemberState::Run);
        let file = pod.path(layout::DATA).join("fdb.cluster");
        fs::write(&file, format!("db:{id}@original:4500:tls")).unwrap();
        fs::write(pod.path(layout::DATA).join("cluster-id"), "theirs").unwrap();
        pod.mount(layout::ORDERS, &Orders { separated_from: Some("theirs".into()), ..orders(2, MemberState::Run) });
        pod.boot(0).await;
        assert_eq!(runs(&pod.until(|report| runs(report) || has_problem(Reason::ForeignData)(report)).await), is_known);
        assert_eq!(fs::read_to_string(file).unwrap() == "db:new@host:4500:tls", is_known);
    }
}

#[tokio::test]
async fn no_process_is_stopped_for_an_option_whose_variable_is_missing() {
    let mut pod = Pod::new(MemberState::Run);
    pod.boot(0).await;
    let before = pod.until(runs).await.processes;
    let arguments = [(ProcessClass::Log, vec!["--locality_row=$NO_SUCH_ROW".into()])].into();
    pod.send(Command::Orders(Orders { arguments, ..orders(2, MemberState::Run) })).await.unwrap();
    assert!(pod.send(Command::Restart).await.is_err());
    let after = pod.until(has_problem(Reason::VariableUnset)).await;
    assert_eq!(after.running().next().unwrap().since, before[0].running.as_ref().unwrap().since);
}

#[tokio::test]
async fn a_trace_folder_that_cannot_be_written_is_told_and_holds_nothing() {
    let mut pod = Pod::new(MemberState::Run);
    fs::remove_dir(pod.path(layout::TRACE_LOGS)).unwrap();
    pod.boot(0).await;
    assert!(has_problem(Reason::TraceFolderUnwritable)(&pod.until(runs).await));
}

#[tokio::test]
async fn the_number_of_processes_can_be_lowered_before_the_first_start() {
    let (mut pod, mut two) = (Pod::new(MemberState::New), orders(2, MemberState::New));
    two.members.values_mut().for_each(|member| member.servers = 2);
    pod.mount(layout::ORDERS, &two);
    pod.boot(60).await;
    pod.until(|report| report.processes.len() == 2).await;
    pod.mount(layout::ORDERS, &orders(3, MemberState::New));
    pod.until(|report| report.processes.len() == 1).await;
}
