//! The pool of `fdb-admin` children, with a shell script that answers with its process ID.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use fdb_operator::fdb::admin::{Answer, Request};
use fdb_operator::fdb::admin_pool::{AdminPool, Target};
use fdb_operator::tls::Bundle;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

const SCRIPT: &str = r#"#!/bin/sh
while read -r request; do
  case $request in *Coordinators*) exit 3 ;; *status*) read -r never ;; esac
  case "$request $*" in *Joinable*--creating) echo '"done"' && continue ;; esac
  case $request in *include*) sleep 600 >/dev/null & echo "{\"notYet\": \"$!\"}" && continue ;; esac
  echo "a notice from libfdb_c"
  echo "{\"notYet\": \"$$\"}"
done
"#;

/// A script cannot be run while another test's child, just forked, still has it open for writing.
static ALONE: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());

async fn await_end(pid: &str) {
    let runs = || std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "));
    let ended = async {
        while runs() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), ended).await.unwrap();
}

#[tokio::test]
async fn children_are_reused_replaced_bounded_and_outlived() {
    let _alone = ALONE.lock().await;
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("fdb-admin");
    std::fs::write(&program, SCRIPT).unwrap();
    std::fs::set_permissions(&program, PermissionsExt::from_mode(0o755)).unwrap();
    let pool = AdminPool::new(program, folder.path().into(), 2);
    let plain = Target { version: "7.3.79".parse().unwrap(), connection_string: "a:b@c:1".parse().unwrap(), tls: None };
    let secured = Target { tls: Some(Bundle::default()), ..plain.clone() };
    let child = async |cluster, target| match pool.ask(cluster, target, &Request::CheckCreated).await {
        Answer::NotYet(pid) => pid,
        other => panic!("{other:?}"),
    };

    let is_prepared =
        async |cluster| pool.ask(cluster, &plain, &Request::CheckJoinable(String::new(), None)).await == Answer::Done;
    for cluster in ["x", "y", "z"] {
        pool.prepare_to_create(cluster, &plain).await;
    }
    assert_eq!([is_prepared("x").await, is_prepared("y").await, is_prepared("z").await], [true, true, false]);

    let first = child("a", &plain).await;
    assert_eq!(child("a", &plain).await, first);
    let replaced = child("a", &secured).await;
    assert_ne!(replaced, first);
    let [_, kept] = [child("b", &plain).await, child("c", &plain).await];
    assert_ne!(child("a", &secured).await, replaced, "the oldest made room");
    assert_eq!(child("c", &plain).await, kept);

    let died = pool.ask("c", &plain, &Request::SetCoordinators { from: "b".into(), to: Vec::new() }).await;
    assert!(matches!(&died, Answer::Failed(why) if why.contains("exit status: 3")), "{died:?}");
    assert_ne!(child("c", &plain).await, kept);

    let idle = child("c", &plain).await;
    kill(Pid::from_raw(idle.parse().unwrap()), Signal::SIGKILL).unwrap();
    await_end(&idle).await;
    pool.reap_idle().await;
    assert_ne!(child("c", &plain).await, idle);

    let Answer::NotYet(grandchild) = pool.ask("c", &plain, &Request::Include(Vec::new())).await else { panic!() };
    pool.end_idle("c").await;
    await_end(&grandchild).await;

    // Two clusters that have failed before now hang, and a third is served all the same.
    for cluster in ["d", "e"] {
        pool.ask(cluster, &plain, &Request::CheckCoordinators("b".into())).await;
    }
    let mut hanging = ["d", "e"].map(|cluster| Box::pin(pool.ask(cluster, &plain, &Request::Status)));
    let (turned_away, _, _still_hanging) = futures::future::select_all(&mut hanging).await;
    assert!(matches!(&turned_away, Answer::NotYet(why) if why.contains("busy")), "{turned_away:?}");
    assert!(child("a", &plain).await.parse::<u32>().is_ok());
}

#[tokio::test]
async fn a_client_folder_must_have_both_files_of_its_own_minor_version() {
    let _alone = ALONE.lock().await;
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        std::fs::set_permissions(folder.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    };
    write("fdb-admin", "#!/bin/sh\ncat $LD_LIBRARY_PATH/libfdb_c.so");
    let pool = AdminPool::new(folder.path().join("fdb-admin"), folder.path().into(), 2);
    let fault = async || {
        let fault = pool.client_fault("7.4.6".parse().unwrap()).await?;
        Some(format!(
            "{}: {}",
            fault.file.strip_prefix(folder.path()).unwrap().display(),
            fault.flaw.unwrap_or_default()
        ))
    };
    assert_eq!(fault().await.unwrap(), "7.4/libfdb_c.so: ");
    std::fs::create_dir(folder.path().join("7.4")).unwrap();
    write("7.4/libfdb_c.so", "7.3.79,e479fd9e,fdb00b073000000");
    write("7.4/fdbcli", "#!/bin/sh\necho 'FoundationDB CLI 7.3 (v7.3.79)'");
    assert_eq!(fault().await.unwrap(), "7.4/libfdb_c.so: it is of 7.3.79");
    write("7.4/libfdb_c.so", "7.4.1,e479fd9e,fdb00b074000000");
    assert_eq!(fault().await.unwrap(), "7.4/fdbcli: it is of 7.3.79");
    write("7.4/fdbcli", "#!/bin/sh\necho no libssl >&2; exit 127");
    assert_eq!(fault().await.unwrap(), "7.4/fdbcli: it tells no version (exit status: 127) no libssl");
    write("7.4/fdbcli", "#!/bin/sh\necho 'FoundationDB CLI 7.4 (v7.4.1)'");
    assert_eq!(fault().await, None);
}
