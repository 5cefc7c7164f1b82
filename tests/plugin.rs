//! `kubectl fdb` against a mock API server: it must reach the server that kubectl would, as the same user.
#![allow(clippy::unwrap_used)]

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};

use fdb_operator::http::{self, StatusCode};
use fdb_operator::tls::issue::{Request, issue};
use jiff::{SignedDuration, Timestamp};
use openssl::ssl::{Ssl, SslAcceptor, SslFiletype, SslMethod, SslVerifyMode};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// A request's headers, with its `line`, its `body` and the name in its client `certificate`.
type Heard = BTreeMap<String, String>;
type Log = Arc<Mutex<Vec<Heard>>>;

struct Scene {
    folder: tempfile::TempDir,
    log: Log,
    /// What `$TLS`, `$PLAIN` and `$PROXY` stand for in files, arguments and variables.
    addresses: [(&'static str, String); 3],
}

const KUBECONFIG: &str = "
current-context: usual
contexts:
- {name: usual, context: {cluster: main, user: token, namespace: db}}
- {name: other, context: {cluster: main, user: certificate}}
clusters:
- {name: main, cluster: {server: 'https://$TLS', certificate-authority: ca.crt, tls-server-name: api.test}}
- {name: untrusted, cluster: {server: 'https://$TLS', certificate-authority: other-ca.crt, tls-server-name: api.test}}
- {name: far, cluster: {server: 'https://api.test', certificate-authority: ca.crt}}
- {name: proxied, cluster: {server: 'https://api.test', certificate-authority: ca.crt, proxy-url: 'http://$PROXY'}}
users:
- {name: token, user: {token: first}}
- {name: file, user: {tokenFile: token}}
- {name: certificate, user: {client-certificate: alice.crt, client-key: alice.key}}
- {name: login, user: {exec: {apiVersion: client.authentication.k8s.io/v1, command: ./login, interactiveMode: Never}}}
";
const LOGIN: &str = r#"echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "issued"}}'"#;

fn answer(line: &str) -> (StatusCode, Value) {
    let refusal =
        |code: StatusCode, message| (code, json!({"status": "Failure", "code": code.as_u16(), "message": message}));
    let cluster = json!({
        "apiVersion": "apps.foundationdb.org/v1beta2", "kind": "FoundationDBCluster",
        "metadata": {"name": "sample", "namespace": "db", "uid": "u", "generation": 3},
        "spec": {"version": "7.3.79"},
        "status": {"observedGeneration": 3, "connectionString": "a:b@10.0.0.1:4500", "processGroups": [{"processGroupID": "log-1"}]},
    });
    let pod = json!({
        "metadata": {"name": "sample-log-1", "namespace": "db", "labels": {fdb_operator::cluster::names::MEMBER_LABEL: "log-1"}},
        "status": {"phase": "Running", "containerStatuses": [{"name": "foundationdb", "state": {"running": {}}}]},
    });
    let list = |items: &[Value]| (StatusCode::OK, json!({"metadata": {}, "items": items}));
    match line {
        _ if line.contains("/forbidden/") => refusal(StatusCode::FORBIDDEN, "nobody cannot list it"),
        _ if line.contains("/busy/") => refusal(StatusCode::SERVICE_UNAVAILABLE, "come back later"),
        _ if line.contains("/no-crd/") => (StatusCode::NOT_FOUND, json!("404 page not found")),
        _ if line.starts_with("PATCH") => (StatusCode::OK, cluster),
        _ if line.ends_with("/foundationdbclusters") => list(&[cluster]),
        _ if line.ends_with("/pods") => list(&[pod]),
        _ => list(&[]),
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, certificate: Option<String>, log: Log) {
    let route = async |request: http::Request| {
        let line = format!("{} {}", request.method(), request.uri().path());
        let mut heard = Heard::from_iter(certificate.clone().map(|name| ("certificate".into(), name)));
        for (name, value) in request.headers() {
            heard.entry(name.to_string()).or_default().push_str(value.to_str().unwrap());
        }
        let body = http::read_body(request.into_body()).await.unwrap();
        heard.extend([("line".into(), line.clone()), ("body".into(), String::from_utf8_lossy(&body).into())]);
        log.lock().unwrap().push(heard);
        if line.contains("/silent/") {
            std::future::pending::<()>().await;
        }
        let (status, body) = answer(&line);
        http::response(status, body.to_string())
    };
    http::answer_until(stream, &route, std::future::pending()).await;
}

async fn listen<F: Future<Output = ()> + Send + 'static>(each: impl Fn(TcpStream) -> F + Send + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(http::accept_forever(listener, each));
    address
}

impl Scene {
    async fn new() -> Self {
        let (folder, log, day) = (tempfile::tempdir().unwrap(), Log::default(), SignedDuration::from_hours(24));
        let path = |name: &str| folder.path().join(name);
        let store = |name: &str, request: Request, issuer| {
            let bundle = issue(&request, issuer, Timestamp::now()).unwrap();
            std::fs::write(path(&format!("{name}.crt")), &bundle.certificate).unwrap();
            std::fs::write(path(&format!("{name}.key")), &bundle.key.0).unwrap();
            bundle
        };
        let ca = store("ca", Request::ca("ca", day), None);
        store("other-ca", Request::ca("other", day), None);
        for name in ["api", "alice", "bob"] {
            store(name, Request { dns_names: vec![format!("{name}.test")], ..Request::leaf(name, day) }, Some(&ca));
        }
        let mut acceptor = SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap();
        acceptor.set_certificate_chain_file(path("api.crt")).unwrap();
        acceptor.set_private_key_file(path("api.key"), SslFiletype::PEM).unwrap();
        acceptor.set_ca_file(path("ca.crt")).unwrap();
        acceptor.set_session_id_context(b"mock").unwrap();
        acceptor.set_verify(SslVerifyMode::PEER);
        let (acceptor, tls_log, plain_log) = (acceptor.build(), log.clone(), log.clone());
        let tls = listen(move |stream| {
            let mut stream = tokio_openssl::SslStream::new(Ssl::new(acceptor.context()).unwrap(), stream).unwrap();
            let log = tls_log.clone();
            async move {
                if Pin::new(&mut stream).accept().await.is_ok() {
                    let name = stream.ssl().peer_certificate().map(|peer| {
                        String::from_utf8_lossy(peer.subject_name().entries().last().unwrap().data().as_slice()).into()
                    });
                    serve(stream, name, log).await;
                }
            }
        })
        .await;
        let plain = listen(move |stream| serve(stream, None, plain_log.clone())).await;
        // Whatever it is asked for, it leads to the mock.
        let target: std::net::SocketAddr = tls.parse().unwrap();
        let proxy = listen(move |stream| async move {
            let (mut stream, mut head) = (BufReader::new(stream), String::new());
            while !head.ends_with("\r\n\r\n") && stream.read_line(&mut head).await.unwrap() > 0 {}
            assert!(head.starts_with("CONNECT api.test:443 "), "{head}");
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            let _ = tokio::io::copy_bidirectional(&mut stream, &mut TcpStream::connect(target).await.unwrap()).await;
        })
        .await;
        let scene = Self { folder, log, addresses: [("$TLS", tls), ("$PLAIN", plain), ("$PROXY", proxy)] };
        scene.write("config", KUBECONFIG);
        scene.write("token", "stored\n");
        scene.write("login", &format!("#!/bin/sh\n{LOGIN}"));
        scene
    }

    fn fill(&self, text: &str) -> String {
        self.addresses.iter().fold(text.into(), |text, (name, address)| text.replace(name, address))
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, self.fill(text)).unwrap();
        std::fs::set_permissions(path, PermissionsExt::from_mode(0o700)).unwrap();
    }

    /// Words in capitals, such as `A=b`, are variables. There is no kubectl unless a test writes one.
    async fn run(&self, words: &str) -> (Option<i32>, String, Vec<Heard>) {
        let (words, folder) = (self.fill(words), self.folder.path());
        let (variables, arguments): (Vec<_>, Vec<_>) =
            words.split_whitespace().partition(|word| word.starts_with(char::is_uppercase));
        let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_kubectl-fdb"));
        command.env_clear().env("PATH", folder).env("HOME", folder).env("KUBECONFIG", folder.join("config"));
        command.envs(variables.iter().filter_map(|word| word.split_once('='))).args(arguments).current_dir(folder);
        let output = tokio::time::timeout(std::time::Duration::from_secs(30), command.kill_on_drop(true).output());
        let output = output.await.unwrap().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code(), said, std::mem::take(&mut self.log.lock().unwrap()))
    }
}

#[tokio::test]
async fn flags_and_variables_choose_the_server_the_user_and_the_namespace() {
    let scene = Scene::new().await;
    scene.write("first", "current-context: other");
    scene.write("blank", "current-context: ''");
    scene.write(".kube/config", "{current-context: a, contexts: [{name: a, context: {cluster: a, namespace: home}}]}");
    for (words, expected) in [
        ("", "db Bearer first"),
        ("-n web", "web Bearer first"),
        ("--context other", "default alice"),
        ("--user file", "db Bearer stored"),
        ("--user login", "db Bearer issued"),
        ("--user login --token given", "db Bearer given"),
        ("--user login --client-certificate bob.crt --client-key bob.key", "db bob"),
        ("--context other --client-certificate bob.crt --client-key bob.key", "default bob"),
        ("--as eve --as-group a --as-group b", "db Bearer first eve ab"),
        ("KUBECONFIG=missing:first:config", "default alice"),
        ("KUBECONFIG=blank:config", "db Bearer first"),
        ("KUBECONFIG=first --kubeconfig config", "db Bearer first"),
        ("KUBECONFIG= --server http://$PLAIN", "home"),
        ("--server http://$PLAIN --token given --as eve", "db eve"),
        ("--server https://$TLS --tls-server-name api.test --request-timeout 0", "db Bearer first"),
        ("KUBECONFIG=missing -s https://$TLS --token given --insecure-skip-tls-verify", "default Bearer given"),
        ("--cluster untrusted --certificate-authority ca.crt", "db Bearer first"),
        ("--cluster untrusted --insecure-skip-tls-verify --request-timeout 1m", "db Bearer first"),
        ("HTTPS_PROXY=http://$PROXY --cluster far", "db Bearer first"),
        ("HTTPS_PROXY=http://$PLAIN NO_PROXY=api.test --cluster proxied", "db Bearer first"),
        ("HTTPS_PROXY=http://$PROXY", "db Bearer first"),
    ] {
        let (code, said, heard) = scene.run(&format!("get connection-string {words}")).await;
        assert_eq!((code, said.as_str()), (Some(0), "a:b@10.0.0.1:4500\n"), "{words}");
        let who = ["authorization", "certificate", "impersonate-user", "impersonate-group"];
        let who = who.into_iter().filter_map(|name| heard[0].get(name).map(String::as_str));
        let namespace = heard[0]["line"].rsplit('/').nth(1);
        assert_eq!(Vec::from_iter(namespace.into_iter().chain(who)).join(" "), expected, "{words}");
    }
}

#[tokio::test]
async fn each_failure_is_named() {
    let scene = Scene::new().await;
    scene.write("broken", "users:\n- {name: a, user: {token: hush, exec: 7}}");
    for (words, expected, requests) in [
        ("--context nowhere", "no context \"nowhere\"", 0),
        ("--cluster nowhere", "no cluster \"nowhere\"", 0),
        ("--user nobody", "no user \"nobody\"", 0),
        ("--kubeconfig missing", "\"missing\"", 0),
        ("--kubeconfig broken", "broken is no kubeconfig", 0),
        ("--server $TLS", "must start with https://", 0),
        ("--server https://$TLS", "not valid for name", 0),
        ("--cluster untrusted", "UnknownIssuer", 0),
        ("--cluster untrusted --insecure-skip-tls-verify=false", "UnknownIssuer", 0),
        ("--certificate-authority missing", "certificate authority", 0),
        ("--client-certificate bob.crt", "client key", 0),
        ("--request-timeout soon", "--request-timeout", 0),
        ("--as-uid 1", "--as-uid", 0),
        ("--request-timeout 2s -n silent", "timed out", 1),
        ("-n forbidden", "could not list foundationdbclusters: nobody cannot list it", 1),
        ("-n busy", "come back later", 1),
        ("-n no-crd", "does not know the resource FoundationDBCluster", 1),
    ] {
        let (code, said, heard) = scene.run(&format!("status {words}")).await;
        assert!(code == Some(2) && said.contains(expected) && !said.contains("hush"), "{words}: {said}");
        assert_eq!(heard.len(), requests, "{words}");
    }
}

#[tokio::test]
async fn a_removal_patches_only_the_spec_that_was_read() {
    let (code, said, heard) = Scene::new().await.run("remove process-groups log-1 --yes").await;
    assert_eq!(code, Some(0), "{said}");
    assert!(said.contains("these will be replaced, drained and deleted: log-1.") && !said.contains("Go on?"), "{said}");
    let patch = heard.last().unwrap();
    assert_eq!(patch["line"], "PATCH /apis/apps.foundationdb.org/v1beta2/namespaces/db/foundationdbclusters/sample");
    assert_eq!(patch["content-type"], "application/json-patch+json");
    let expected = json!([
        {"op": "test", "path": "/metadata/uid", "value": "u"},
        {"op": "test", "path": "/metadata/generation", "value": 3},
        {"op": "add", "path": "/spec/processGroupsToRemove", "value": ["log-1"]},
    ]);
    assert_eq!(serde_json::from_str::<Value>(&patch["body"]).unwrap(), expected);
}

#[tokio::test]
async fn kubectl_enters_pods_with_the_same_flags_and_the_exit_status_tells_an_earlier_agent() {
    let scene = Scene::new().await;
    let (code, said, _) = scene.run("exec -- true").await;
    assert!(code == Some(2) && said.contains("this plugin needs it on the PATH"), "{said}");

    scene.write("kubectl", "#!/bin/sh\necho \"$@\" >&2; exit $STATUS");
    let (code, said, _) =
        scene.run("STATUS=7 exec --as eve --insecure-skip-tls-verify --request-timeout 9 -- true").await;
    let flags = "--as=eve --insecure-skip-tls-verify=true --request-timeout=9000ms";
    let expected = format!("{flags} exec --namespace db sample-log-1 --container foundationdb --stdin -- true\n");
    assert_eq!((code, said), (Some(7), expected));
    assert!(scene.run("STATUS=2 doctor").await.1.contains("sample-log-1: its agent is of an earlier release"));
    assert!(scene.run("STATUS=1 doctor").await.1.contains("sample-log-1: exec --namespace db"));
}
