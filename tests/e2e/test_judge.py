"""`check-tls` against real servers, on cases beyond the recorded ones. They run on the lab's own loopback."""

import ipaddress
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import dsa, ec, ed448, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

import lab
from pki import DAY, Identity, authority

BIN = Path(os.environ["FDB_DIST"] or "/nonexistent", lab.VERSION, "bin")


def usage(*allowed):
    names = "digital_signature content_commitment key_encipherment data_encipherment key_agreement key_cert_sign crl_sign encipher_only decipher_only"
    return [(x509.KeyUsage(**{name: name in allowed for name in names.split()}), True)]


def file_cases():
    root = authority("root")
    middle = authority("middle", issuer=root)
    leaf = lambda issuer=root, **options: Identity("db", issuer, **options)
    good, deep, other = leaf(), leaf(middle), authority("other")
    edited = lambda key, text, base=good: {**base.files(), key: text}
    indent = lambda text: "".join(f"  {line}" for line in text.splitlines(True))
    narrow = [(x509.NameConstraints([x509.DNSName("allowed.example")], None), True)]
    twin_key = ec.generate_private_key(ec.SECP256R1())
    lapsed, fresh = authority("twin", key=twin_key, starts=-2 * DAY, lasts=-DAY), authority("twin", key=twin_key)
    namesake, anonymous = authority("root", key_ids=False), leaf(key_ids=False)
    identities = {
        "p384": leaf(key=ec.generate_private_key(ec.SECP384R1())),
        "p224": leaf(key=ec.generate_private_key(ec.SECP224R1())),
        "secp256k1": leaf(key=ec.generate_private_key(ec.SECP256K1())),
        "brainpool": leaf(key=ec.generate_private_key(ec.BrainpoolP256R1())),
        "ed448": leaf(key=ed448.Ed448PrivateKey.generate()),
        "dsa": leaf(key=dsa.generate_private_key(2048)),
        "rsa-1536": leaf(key=rsa.generate_private_key(65537, 1536)),
        "rsa-1024-root": leaf(authority("weak", key=rsa.generate_private_key(65537, 1024))),
        "sha224-signature": leaf(digest=hashes.SHA224()),
        "client-auth-only": leaf(usages=[ExtendedKeyUsageOID.CLIENT_AUTH]),
        "any-usage": leaf(usages=[ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE]),
        "key-agreement-only": leaf(extensions=usage("key_agreement")),
        "rsa-key-encipherment-only": leaf(key=rsa.generate_private_key(65537, 2048), extensions=usage("key_encipherment")),
        "cert-sign-only": leaf(extensions=usage("key_cert_sign")),
        "server-only-intermediate": leaf(authority("middle", issuer=root, usages=[ExtendedKeyUsageOID.SERVER_AUTH])),
        "expired-intermediate": leaf(authority("middle", issuer=root, starts=-2 * DAY, lasts=-DAY)),
        "issuer-is-no-ca": leaf(Identity("plain", root)),
        "path-too-long": leaf(authority("middle", issuer=authority("short", path_length=0))),
        "name-outside-constraints": leaf(authority("narrow", extensions=narrow), dns=["db.other.example"]),
        "name-inside-constraints": leaf(authority("narrow", extensions=narrow), dns=["db.allowed.example"]),
        "unknown-critical-extension": leaf(extensions=[(x509.UnrecognizedExtension(x509.ObjectIdentifier("1.2.3.4"), b"\x05\x00"), True)]),
        "self-signed-leaf": Identity("db"),
    }
    return {name: identity.files() for name, identity in identities.items()} | {
        "sec1-key": edited("tls.key", good.key_pem(form=serialization.PrivateFormat.TraditionalOpenSSL)),
        "legacy-encrypted-key": edited("tls.key", good.key_pem("secret", serialization.PrivateFormat.TraditionalOpenSSL)),
        "wrong-password": edited("tls.key", good.key_pem("another")),
        "text-before-pem": edited("tls.crt", f"subject=db\n{good.pem}trailer"),
        "no-final-newline": {key: text.rstrip() for key, text in good.files().items()},
        "indented-certificate": edited("tls.crt", indent(good.pem)),
        "indented-body": edited("tls.crt", good.pem.replace("\n", "\n  ").replace("  -----END", "-----END")),
        "indented-second-root": edited("ca.crt", root.pem + indent(other.pem)),
        "truncated-second-root": edited("ca.crt", root.pem + other.pem[:200]),
        "truncated-second-certificate": edited("tls.crt", good.pem + other.pem[:200]),
        "roots-run-together": edited("ca.crt", other.pem.rstrip() + root.pem),
        "root-in-the-chain": edited("tls.crt", deep.pem + middle.pem + root.pem, deep),
        "stranger-in-the-chain": edited("tls.crt", deep.pem + other.pem + middle.pem, deep),
        "intermediate-in-the-ca-file": {**deep.files(), "tls.crt": deep.pem, "ca.crt": middle.pem + root.pem},
        "leaf-as-the-only-ca": edited("ca.crt", good.pem),
        "root-twice": edited("ca.crt", root.pem * 2),
        "expired-twin-first": edited("ca.crt", lapsed.pem + fresh.pem, leaf(fresh)),
        "namesake-first-with-key-ids": edited("ca.crt", authority("root").pem + root.pem),
        "namesake-first-without": edited("ca.crt", namesake.pem + root.pem, anonymous),
        "trusted-certificate-label": edited("tls.crt", good.pem.replace("CERTIFICATE", "TRUSTED CERTIFICATE")),
        "key-before-certificate": {**good.files(), "tls.crt": good.key_pem() + good.pem, "tls.key": good.pem + good.key_pem()},
    }


def rule_cases():
    names = [(NameOID.ORGANIZATIONAL_UNIT_NAME, "a"), (NameOID.ORGANIZATIONAL_UNIT_NAME, "b"), (NameOID.LOCALITY_NAME, "Köln")]
    san = x509.SubjectAlternativeName([x509.RFC822Name("db@acme.example"), x509.UniformResourceIdentifier("urn:db"), x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    root = authority("root")
    files = Identity("db=1", authority("middle", issuer=root), more_names=names, extensions=[(san, False)]).files()
    rules = ["S.CN=db=1", "S.CN=db\\3D1", "S.CN=db\\=1,", "S.CN=db=1 ", "S.CN=other|", "|S.CN=other", "S.CN=", "S.OU=a", "S.L=Köln", "S.L=K\\F6ln",
             "I.CN=middle,R.CN=root", "R.CN=middle", "Issuer.O>=Ac,Subject.CN<=1", "S.CN>=db,S.CN<=2", "s.CN=db=1", "S.cn=db=1", "Check.Valid=1,,S.O=Acme",
             "Check.Valid=0,Check.Valid=1,S.CN=other", "S.CN=other|Check.Valid=0", "Check.Valid>=1", "Check.Unexpired=0", "S.O=Acme\n",
             "S.subjectAltName=EMAIL:db@acme.example", "S.subjectAltName=DNS:db@acme.example", "S.subjectAltName=IP:urn:db", "I.subjectAltName=URI:urn:db",
             "S.subjectAltName>=URI:", "S.subjectAltName=urn"]
    expired, unrelated = Identity("db", root, starts=-2 * DAY, lasts=-DAY).files(), {**files, "ca.crt": authority("other").pem}
    return {repr(rule): (files, rule) for rule in rules} | {
        "expired, Check.Unexpired=0": (expired, "Check.Unexpired=0"),
        "expired, Check.Valid=0": (expired, "Check.Valid=0"),
        "unrelated, Check.Valid=0": (unrelated, "Check.Valid=0"),
        "no CA, Check.Valid=0": ({**files, "ca.crt": ""}, "Check.Valid=0"),
    }


def both_verdicts(folder, port, files, rules):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)
    (folder / "fdb.cluster").write_text(f"judge:judge@127.0.0.1:{port}:tls")
    environment = {"FDB_TLS_CERTIFICATE_FILE": "tls.crt", "FDB_TLS_KEY_FILE": "tls.key", "FDB_TLS_CA_FILE": "ca.crt", "FDB_TLS_PASSWORD": "secret"}
    environment |= {"FDB_TLS_VERIFY_PEERS": rules} if rules else {}
    options = {"cwd": folder, "env": environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    ours = subprocess.run([lab.PROGRAMS / "fdb-operator", "check-tls", "--cert=tls.crt", "--key=tls.key", "--ca=ca.crt", f"--verify-peers={rules}"], **options)
    with subprocess.Popen([BIN / "fdbserver", "-C", "fdb.cluster", "-p", f"127.0.0.1:{port}:tls", "-d", "data"], **options) as server:
        theirs = subprocess.run([BIN / "fdbcli", "-C", "fdb.cluster", "--no-status", "--timeout", "12", "--exec", "configure new single memory"], **options)
        server.kill()
    return ours.returncode, 0 if theirs.returncode == 0 else 1


@pytest.mark.real_fdb
@pytest.mark.alone
def test_check_tls_agrees_with_real_servers(tmp_path, record_property):
    cases = {name: (files, "") for name, files in file_cases().items()} | rule_cases()
    with ThreadPoolExecutor(10) as pool:
        runs = {name: pool.submit(both_verdicts, tmp_path / str(number), 15000 + number, *case) for number, (name, case) in enumerate(cases.items())}
    verdicts = {name: run.result() for name, run in runs.items()}
    assert {name: f"we say {ours}, FoundationDB says {theirs}" for name, (ours, theirs) in verdicts.items() if ours != theirs} == {}
    working = sum(theirs == 0 for _, theirs in verdicts.values())
    assert 0 < working < len(cases)
    record_property("cases, and how many work", (len(cases), working))
