//! The validation of TLS files, against a real FoundationDB's verdicts and against what people do to PEM.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::path::PathBuf;
use std::process::Command;

use fdb_operator::problem::Reason;
use fdb_operator::tls::issue::{Request, issue};
use fdb_operator::tls::rules::Rules;
use fdb_operator::tls::{Bundle, Files, Hidden, Input, Verdict, validate};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

const DAY: SignedDuration = SignedDuration::from_hours(24);

fn recordings() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/recordings/tls")
}

/// As of the day of the recording, so that the test outlives the certificates.
fn validate_recorded(case: &str, rules: &str) -> Verdict {
    let read = |name| std::fs::read(recordings().join("files").join(case).join(name)).unwrap_or_default();
    let [certificate, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(read);
    let password = (case == "encrypted-key-with-password").then_some(b"secret".as_slice());
    let files = Files { certificate: Some(&certificate), key: Some(&key), ca: Some(&ca), password, client_only: false };
    validate(files, rules, "2026-12-25T12:00:00Z".parse().unwrap())
}

fn errors(verdict: &Verdict) -> Vec<(Input, Reason)> {
    verdict
        .findings
        .iter()
        .filter(|finding| finding.is_error())
        .map(|finding| (finding.input, finding.reason))
        .collect()
}

fn fresh() -> Bundle {
    let ca = issue(&Request::ca("root", DAY), None, Timestamp::now()).unwrap();
    issue(&Request::leaf("db", DAY), Some(&ca), Timestamp::now()).unwrap()
}

#[test]
fn every_recorded_verdict_is_matched() {
    let verdicts: Value = serde_json::from_slice(&std::fs::read(recordings().join("verdicts.json")).unwrap()).unwrap();
    let files = verdicts["files"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(case, recorded)| (case, validate_recorded(case, ""), recorded));
    let rules = verdicts["rules"]
        .as_object()
        .unwrap()
        .iter()
        .map(|(rule, recorded)| (rule, validate_recorded("ecdsa-p256", rule), recorded));
    let mut count = 0;
    for (name, verdict, recorded) in files.chain(rules) {
        assert_eq!(verdict.accepted.is_some(), recorded["verdict"] == "works", "{name}: {:?}", verdict.findings);
        count += 1;
    }
    assert_eq!(count, 54);
}

#[test]
fn each_recorded_fault_has_its_own_reason_and_file() {
    use Input::*;
    for (case, input, reason) in [
        ("server-auth-only", Certificate, Reason::WrongUsage),
        ("self-signed-no-ca-file", Ca, Reason::FileEmpty),
        ("intermediate-missing", Ca, Reason::UntrustedCertificate),
        ("intermediate-as-only-ca", Ca, Reason::UntrustedCertificate),
        ("chain-reversed", Certificate, Reason::ChainOrder),
        ("unrelated-ca", Ca, Reason::UntrustedCertificate),
        ("expired-leaf", Certificate, Reason::CertificateExpired),
        ("not-yet-valid", Certificate, Reason::CertificateNotYetValid),
        ("expired-root", Ca, Reason::CertificateExpired),
        ("key-of-another-cert", Key, Reason::KeyMismatch),
        ("truncated-cert", Certificate, Reason::InvalidPem),
        ("empty-key", Key, Reason::FileEmpty),
        ("rsa-1024", Key, Reason::WeakCryptography),
        ("encrypted-key-no-password", Key, Reason::KeyEncrypted),
    ] {
        assert_eq!(errors(&validate_recorded(case, "")), [(input, reason)], "{case}");
    }
}

#[test]
fn the_usual_slips_are_recognised() {
    let good = fresh();
    let pem = &good.certificate;
    let body: String = pem.lines().filter(|line| !line.starts_with('-')).collect();
    let slips: [(Vec<u8>, &str); 10] = [
        (good.key.0.clone().into(), "holds a private key where a certificate belongs"),
        (openssl::base64::decode_block(&body).unwrap(), "DER"),
        (openssl::base64::encode_block(pem.as_bytes()).into(), "base64-encoded twice"),
        (body.into(), "no BEGIN and END"),
        (pem.lines().flat_map(|line| format!("    {line}\n").into_bytes()).collect(), "indented"),
        (pem.replace('\n', "\\n").into(), "lost its line breaks"),
        (pem.encode_utf16().flat_map(u16::to_le_bytes).collect(), "UTF-16"),
        (pem[..200].into(), "line 1 is truncated"),
        ((pem.clone() + &good.key.0[..60]).into(), "the block at line"),
        (vec![b'x'; (1 << 20) + 1], "larger than 1 MiB"),
    ];
    for (bytes, words) in slips {
        let verdict = validate(Files { certificate: Some(&bytes), ..good.files() }, "", Timestamp::now());
        assert!(
            verdict.accepted.is_none() && verdict.findings[0].cause.contains(words),
            "{words}: {:?}",
            verdict.findings
        );
    }
}

#[test]
fn all_faults_are_told_at_once() {
    let mixed = Bundle { key: fresh().key, ca: fresh().ca, ..fresh() };
    let reasons: Vec<Reason> =
        errors(&validate(mixed.files(), "S.CN=web", Timestamp::now() + DAY * 2)).iter().map(|error| error.1).collect();
    assert_eq!(
        reasons,
        [Reason::KeyMismatch, Reason::CertificateExpired, Reason::UntrustedCertificate, Reason::PeerRulesReject]
    );
}

#[test]
fn what_is_handed_on_holds_no_stray_key() {
    let good = fresh();
    let untidy = Bundle {
        certificate: good.certificate.clone() + &good.key.0,
        ca: good.key.0.clone() + &good.ca,
        key: Hidden(good.ca.clone() + &good.key.0),
    };
    assert_eq!(validate(untidy.files(), "", Timestamp::now()).accepted.unwrap().bundle, good);
}

#[test]
fn rules_that_let_everyone_in_get_a_warning() {
    for (rules, warns) in [("Check.Valid=0", true), ("S.CN=db|", true), ("S.CN=db", false), ("Check.Valid=1", false)] {
        let verdict = validate(fresh().files(), rules, Timestamp::now());
        assert!(verdict.accepted.is_some());
        assert_eq!(
            verdict.findings.iter().any(|finding| finding.reason == Reason::PeerRulesPermissive),
            warns,
            "{rules}"
        );
    }
}

#[test]
fn damaged_files_never_panic_leak_or_pass_for_others() {
    let good = fresh();
    let secret = good.key.0.lines().nth(1).unwrap()[40..].to_owned();
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut files = [&good.certificate, &good.key.0, &good.ca].map(|text| text.clone().into_bytes());
        for _ in 0..random.usize(1..4) {
            let donor = files[random.usize(..3)].clone();
            let file = &mut files[random.usize(..3)];
            let at = random.usize(..=file.len());
            match random.u8(..5) {
                0 => file.truncate(at),
                1 => file.insert(at, random.u8(..)),
                2 => drop(file.splice(at..at, donor[random.usize(..=donor.len())..].to_vec())),
                3 => file.retain(|byte| *byte != b"\n- "[seed as usize % 3]),
                _ => drop(file.drain(at..random.usize(at..=file.len()))),
            }
        }
        let [certificate, key, ca] = files.each_ref().map(|file| Some(file.as_slice()));
        let verdict = validate(Files { certificate, key, ca, ..Files::default() }, "", Timestamp::now());
        assert_eq!(verdict.accepted.is_some(), errors(&verdict).is_empty(), "seed {seed}");
        for finding in &verdict.findings {
            let pointed_at = finding
                .span
                .clone()
                .map(|span| String::from_utf8_lossy(&files[finding.input as usize][span]).into_owned());
            assert!(!format!("{finding:?}{pointed_at:?}").contains(&secret), "seed {seed}");
        }
        if let Some(accepted) = verdict.accepted {
            assert_eq!((accepted.bundle.key, Some(accepted.leaf)), (good.key.clone(), good.leaf()), "seed {seed}");
        }
    }
}

#[test]
fn any_rule_text_parses_or_points_at_its_fault() {
    const PIECES: [&str; 20] = [
        "S.",
        "I.",
        "CN",
        "O",
        "subjectAltName",
        "Check.Valid",
        "=",
        ">=",
        "<=",
        ",",
        "|",
        "\\",
        " ",
        "db",
        "0",
        "DNS:",
        "é",
        ";",
        "\\2C",
        "S.CN=db",
    ];
    let mut parsed = 0;
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text: String = (0..random.usize(..8)).map(|_| PIECES[random.usize(..PIECES.len())]).collect();
        match Rules::parse(&text) {
            Ok(_) => parsed += 1,
            Err(finding) => assert!(text.get(finding.span.unwrap()).is_some(), "seed {seed}"),
        }
    }
    assert!(parsed > 1000);
}

#[test]
fn an_escaped_name_matches_itself_and_no_other() {
    let ca = issue(&Request::ca("root", DAY), None, Timestamp::now()).unwrap();
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let name: String = (0..random.usize(1..12)).map(|_| random.char(' '..='~')).collect();
        let escape = |c: char| match c {
            _ if c.is_ascii_alphanumeric() => c.to_string(),
            _ if " \"#+,;<=>".contains(c) && seed % 2 == 0 => format!("\\{c}"),
            _ => format!("\\{:02X}", c as u8),
        };
        let rule = format!("S.CN={}", name.chars().map(escape).collect::<String>());
        let leaf = issue(&Request::leaf(&name, DAY), Some(&ca), Timestamp::now()).unwrap();
        assert_eq!(errors(&validate(leaf.files(), &rule, Timestamp::now())), [], "{rule}");
        assert_eq!(
            errors(&validate(leaf.files(), &format!("{rule}x"), Timestamp::now())),
            [(Input::Rules, Reason::PeerRulesReject)]
        );
    }
}

#[test]
fn the_command_exits_with_the_verdict_and_points_at_the_fault() {
    let (folder, good) = (tempfile::tempdir().unwrap(), fresh());
    let broken = format!("{}{}", good.key.0, &good.certificate[..100]);
    for (name, text) in
        [("tls.crt", &good.certificate), ("tls.key", &good.key.0), ("ca.crt", &good.ca), ("broken", &broken)]
    {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    let run = |flags: &str| {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fdb-operator"));
        let output =
            command.current_dir(&folder).args(["check-tls", "--key=tls.key"]).args(flags.split(' ')).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    assert_eq!(run("--cert=tls.crt --ca=ca.crt").0, 0);

    let (code, text) = run("--cert=broken --ca=/dev/zero");
    assert!(code == 1 && text.contains("[broken:6:1]") && text.contains("FileTooLarge"), "{text}");
    assert!(!text.contains(good.key.0.lines().nth(3).unwrap()));

    let (code, text) = run("--cert=tls.crt --ca=absent --verify-peers=S.CN=db,S.O=Acme --output=json");
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((code, &report["works"]), (1, &Value::Bool(false)));
    assert_eq!(
        [&report["findings"][0]["reason"], &report["findings"][0]["file"], &report["findings"][1]["clause"]],
        ["FileMissing", "absent", "S.O=Acme"]
    );
}
