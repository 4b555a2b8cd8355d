//! Registrations, and their timestamps from `openssl ts` behind a loopback server.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    process::Command,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::{Lab, Said, conforms, forge, has, mock};

const CONFIG: &str = "[req]\ndistinguished_name = name\n[name]\n\
    [root]\nbasicConstraints = critical,CA:true\nkeyUsage = keyCertSign\n\
    [plain]\nbasicConstraints = CA:false\n[stamps]\nbasicConstraints = CA:false\nextendedKeyUsage = critical,timeStamping\n\
    [tsa]\ndefault_tsa = own\n[own]\nserial = serial\ndefault_policy = 1.2.3\ndigests = sha256\n\
    signer_cert = tsa.pem\nsigner_key = tsa.key\ncerts = middle.pem\nclock_precision_digits = 3\n";

fn openssl(dir: &Path, words: &str) -> Said {
    Said::from(Command::new("openssl").args(words.split(' ')).current_dir(dir).output().unwrap()).exits(0)
}

/// Starts an authority whose chain is `root.pem`, `middle.pem` and `tsa.pem`, and gives its address.
/// `other.pem` is an unrelated root. `change` sees each answer before it is sent.
pub fn authority(
    lab: &Lab,
    (key, digest): (&str, &'static str),
    change: impl Fn(Vec<u8>) -> Vec<u8> + Send + 'static,
) -> String {
    let dir = lab.write("tsa.cnf", CONFIG).write("serial", "01").path(".");
    for (name, section, issuer) in
        [("other", "root", ""), ("root", "root", ""), ("middle", "root", "root"), ("tsa", "stamps", "middle")]
    {
        let by = if issuer.is_empty() { String::new() } else { format!(" -CA {issuer}.pem -CAkey {issuer}.key") };
        let files = format!("-keyout {name}.key -out {name}.pem -subj /CN={name}");
        openssl(
            &dir,
            &format!("req -x509 -config tsa.cnf -extensions {section} -newkey {key} -nodes -days 1 {files}{by}"),
        );
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let mut reader = BufReader::new(&stream);
            let head: Vec<_> =
                reader.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
            let mut query =
                vec![0; head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()).unwrap()];
            reader.read_exact(&mut query).unwrap();
            std::fs::write(dir.join("query"), query).unwrap();
            openssl(&dir, &format!("ts -reply -config tsa.cnf -queryfile query -out reply -{digest}"));
            let reply = change(std::fs::read(dir.join("reply")).unwrap());
            let head = format!("HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: {}\r\n\r\n", reply.len());
            (&stream).write_all(&[head.as_bytes(), &reply].concat()).unwrap();
        }
    });
    url
}

pub const EC: (&str, &str) = ("ec -pkeyopt ec_paramgen_curve:P-256", "sha256");

/// Gives the run another registration, as its key's holder could.
fn swap(lab: &Lab, registration: &str) {
    let old = lab.each("run_created", "/registration")[0].as_str().unwrap().to_owned();
    let new = hex::encode(Sha256::digest(registration));
    std::fs::remove_file(lab.path(&format!("run/blobs/{old}"))).unwrap();
    forge::reseal(lab.write(&format!("run/blobs/{new}"), registration).edit("run/run.jsonl", &old, &new));
}

#[test]
fn a_run_commits_to_its_registration_in_its_first_line() {
    let lab = Lab::new();
    lab.audit("register study.json --out plan.json").exits(0).says("only you vouch");
    conforms("registration", &lab.read("plan.json").parse().unwrap());
    lab.audit("register study.json --out plan.json").exits(2).says("never overwritten");
    let registered = lab.read("plan.json");
    lab.write("plan.json", format!("\u{feff}{}", registered.replace('\n', "\r\n")));
    lab.audit("run study.json --registration plan.json --out run").exits(0);
    assert_eq!(lab.each("run_created", "/registration"), json!([hex::encode(Sha256::digest(&registered))]));
    has(&lab.json("verify run", 0)["verdicts"], json!({"registration": "holds"}));
    lab.audit("analyze run").exits(0).says("sealed by the author only");

    lab.patch(json!({"analysis": {"alpha": 0.1}}));
    lab.audit("run study.json --registration plan.json --out other").exits(2).says("its analysis has changed");
    lab.edit("plan.json", "0.05", "0.1")
        .audit("run study.json --registration plan.json --out other")
        .exits(2)
        .says("signature");
    assert!(!lab.path("other").exists());
    lab.audit("register study.json --out later.json").exits(0);
    swap(&lab, &lab.read("later.json"));
    assert_eq!(
        (lab.findings("run", 1), lab.refusals()),
        (vec!["bad_registration".into()], vec!["unverified_evidence".into()])
    );
}

#[test]
fn a_registration_cannot_be_added_to_a_run_that_has_begun() {
    let lab = Lab::new();
    lab.tasks(2).audit("run study.json --out run --stop-after 1").exits(3);
    lab.audit("register study.json --out plan.json").exits(0);
    lab.audit("run study.json --out run --resume --registration plan.json").exits(2).says("didn't begin under");
}

#[test]
fn an_imports_registration_stays_unverifiable() {
    let lab = crate::tables::table();
    lab.audit("register study.json --out plan.json").exits(0);
    lab.audit("import table t.csv --study study.json --registration plan.json --out run").exits(0);
    lab.audit("analyze run").exits(0).says("not verifiable here");
}

#[test]
fn an_authority_that_gives_no_token_leaves_no_file() {
    let lab = Lab::new();
    let (_socket, closed) = mock::closed_port();
    let wrong = "ftp://127.0.0.1/";
    for (url, says) in [(&*closed, "gave no timestamp"), (wrong, "not an http")] {
        lab.audit(&format!("register study.json --out plan.json --tsa {url}")).exits(2).says(says);
    }
    assert!(!lab.path("plan.json").exists());
}

#[test]
#[ignore = "needs openssl"]
fn a_timestamp_is_checked_offline_against_the_readers_roots() {
    for kind in [EC, ("rsa:2048", "sha512"), ("ec -pkeyopt ec_paramgen_curve:P-384", "sha512")] {
        let lab = Lab::new();
        lab.audit(&format!("register study.json --out plan.json --tsa {}", authority(&lab, kind, |reply| reply)))
            .exits(0);
        lab.audit("run study.json --registration plan.json --out run").exits(0);
        openssl(&lab.path("."), "x509 -in root.pem -outform der -out root.der");
        for roots in ["root.pem", "root.der", "middle.pem", "tsa.pem", "other.pem --tsa-roots root.pem"] {
            has(&lab.json(&format!("verify run --tsa-roots {roots}"), 0)["registration"], json!({"trusted": true}));
        }
        assert_eq!([lab.findings("run", 3), lab.findings("run --tsa-roots other.pem", 3)], [["unknown_authority"]; 2]);
        lab.audit("verify run --tsa-roots root.key").exits(2).says("no certificate");
        lab.audit("analyze run --tsa-roots root.pem --out out").exits(0).says("timestamped by a third party at 2");
        lab.audit("analyze run --check out")
            .exits(3)
            .says("are the true outputs")
            .says("trusted the timestamp's authority");

        // Another implementation accepts the token for the bytes that the format names.
        let file: std::collections::HashMap<String, Box<serde_json::value::RawValue>> =
            serde_json::from_str(&lab.read("plan.json")).unwrap();
        lab.write("signed", format!("sealrun registration v1\n{}", file["statement"]));
        lab.write("token", BASE64_STANDARD.decode(file["timestamp"].get().trim_matches('"')).unwrap());
        openssl(&lab.path("."), "ts -verify -config tsa.cnf -data signed -in token -token_in -CAfile root.pem")
            .says("OK");
    }
}

#[test]
#[ignore = "needs openssl"]
fn a_token_that_is_backdated_or_for_something_else_fails() {
    let lab = Lab::new();
    let url = authority(&lab, EC, |reply| reply);
    lab.audit(&format!("register study.json --out plan.json --tsa {url}")).exits(0);
    lab.audit("run study.json --registration plan.json --out run").exits(0);
    lab.tasks(2).audit(&format!("register study.json --out another.json --tsa {url}")).exits(0);
    let token = |file| lab.read(file).parse::<Value>().unwrap()["timestamp"].as_str().unwrap().to_owned();
    let true_token = token("plan.json");
    let bytes = BASE64_STANDARD.decode(token("plan.json")).unwrap();
    let year = bytes.windows(4).position(|window| window[0] == 0x18 && window[2..] == *b"20").unwrap() + 2;
    let changed = |at: usize| BASE64_STANDARD.encode([&bytes[..at], &[bytes[at] ^ 2], &bytes[at + 1..]].concat());
    for (forged, says) in [
        (token("another.json"), "for something else"),
        (changed(year + 2), "changed after it was signed"),
        (changed(bytes.len() - 1), "none of its certificates"),
        (BASE64_STANDARD.encode(&bytes[..200]), "not an RFC 3161 token"),
    ] {
        swap(&lab, &lab.read("plan.json").replace(&true_token, &forged));
        lab.audit("verify run --tsa-roots root.pem").exits(1).says("bad_registration").says(says);
    }
    // Anyone can get some certificate from a root, and sign the same content with it.
    lab.write("token", bytes);
    for words in [
        "req -x509 -config tsa.cnf -extensions plain -key other.key -out plain.pem -subj /CN=plain -CA root.pem -CAkey root.key",
        "cms -verify -noverify -inform der -in token -out info",
    ] {
        openssl(&lab.path("."), words);
    }
    let mut info = std::fs::read(lab.path("info")).unwrap();
    let day = info.windows(4).position(|window| window[0] == 0x18 && window[2..] == *b"20").unwrap() + 2;
    info[day..day + 14].copy_from_slice(
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(1)).strftime("%Y%m%d%H%M%S").to_string().as_bytes(),
    );
    let sign = "cms -sign -binary -nodetach -in info -signer plain.pem -inkey other.key -outform der -out forged";
    openssl(&lab.write("info", info).path("."), &format!("{sign} -econtent_type 1.2.840.113549.1.9.16.1.4"));
    let forged = BASE64_STANDARD.encode(std::fs::read(lab.path("forged")).unwrap());
    swap(&lab, &lab.read("plan.json").replace(&true_token, &forged));
    lab.audit("verify run --tsa-roots root.pem").exits(3).says("is not for timestamps");
}

#[test]
#[ignore = "needs openssl"]
fn an_answer_that_no_reader_could_check_is_refused_at_once() {
    type Change = fn(Vec<u8>) -> Vec<u8>;
    let cases: [(_, Change, _); 3] = [
        ((EC.0, "sha1"), |reply| reply, "a hash other than"),
        (EC, |_| b"\x30\x05\x30\x03\x02\x01\x02".into(), "rejected"),
        (EC, |_| b"<html>".into(), "not RFC 3161"),
    ];
    for (kind, change, says) in cases {
        let lab = Lab::new();
        lab.audit(&format!("register study.json --out plan.json --tsa {}", authority(&lab, kind, change)))
            .exits(2)
            .says(says);
    }
}
