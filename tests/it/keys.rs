//! Keys from OpenSSH, and keys that are no longer trusted.

use std::process::Command;

use crate::support::{Lab, Said};

fn keygen(lab: &Lab, words: &[&str]) -> String {
    Said::from(Command::new("ssh-keygen").args(words).current_dir(lab.path("")).output().unwrap()).exits(0).out
}

#[test]
#[ignore = "needs ssh-keygen"]
fn an_openssh_key_signs_and_its_own_files_are_trusted() {
    let mut lab = Lab::new();
    for (kind, file, passphrase) in
        [("ed25519", "locked", "correct horse"), ("ed25519", "open", ""), ("ecdsa", "other", "")]
    {
        keygen(&lab, &["-q", "-a", "1", "-t", kind, "-f", file, "-N", passphrase, "-C", "a comment"]);
    }
    lab.audit("key use other").exits(2).says("no private Ed25519 key");
    lab.audit("key use open.pub").exits(2).says("no private Ed25519 key");
    lab.audit("key use open").exits(0);
    lab.audit("run study.json --out first").exits(0);
    lab.audit("key use locked").exits(0).says(keygen(&lab, &["-l", "-f", "locked.pub"]).split(' ').nth(1).unwrap());
    lab.try_run().exits(2).says("AUDIT_KEY_PASSWORD");
    lab.env.push(("AUDIT_KEY_PASSWORD".into(), "wrong".into()));
    lab.try_run().exits(2).says("passphrase is wrong");
    lab.env[0].1 = "correct horse".into();
    lab.run().audit("verify first").exits(0);
    assert!(!lab.audit("key use").exits(0).out.contains(lab.read("locked.pub").split(' ').nth(1).unwrap()));

    lab.env = vec![("AUDIT_HOME".into(), "stranger".into())];
    let [locked, open, other] = ["locked.pub", "open.pub", "other.pub"].map(|file| lab.read(file));
    lab.write(
        "allowed_signers",
        format!("# ours\na@example.org {other}a@example.org {locked}b@example.org namespaces=\"git\" {open}"),
    );
    for (words, code) in [
        ("run --trust locked.pub", 0),
        ("run --trust open.pub", 3),
        ("run --trust allowed_signers", 0),
        ("first --trust allowed_signers", 3),
    ] {
        lab.audit(&format!("verify {words}")).exits(code);
    }
    lab.audit("verify run --trust other.pub").exits(2).says("not an Ed25519 one");
    assert!(!lab.audit("verify run --trust open").exits(2).err.contains(lab.read("open").lines().nth(1).unwrap()));
}

#[test]
fn a_revoked_key_fails_whatever_else_trusts_it_even_as_a_source() {
    let mut lab = Lab::new();
    lab.run().write("author.pub", lab.audit("key").exits(0).out);
    lab.env.push(("AUDIT_HOME".into(), "reader".into()));
    lab.audit("rescore run --study study.json --out rescored --trust author.pub").exits(0);
    lab.audit("key trust author.pub").exits(0);
    lab.audit("key revoke author.pub").exits(0);
    lab.audit("key list").says("# revoked: SHA256:");
    for run in ["run", "rescored"] {
        assert_eq!(lab.findings(&format!("{run} --trust author.pub"), 1), ["revoked_signer"]);
        lab.audit(&format!("analyze {run}")).exits(1).says("revoked");
    }
    lab.audit("key trust author.pub").exits(0);
    lab.audit("verify rescored").exits(0);
}

#[test]
fn a_files_options_outlast_trusting_it_and_never_keep_a_key_from_being_revoked() {
    let mut lab = Lab::new();
    let [ours, other] = [lab.run(), &Lab::new()].map(|lab| lab.audit("key").exits(0).out.trim().to_owned());
    lab.env.push(("AUDIT_HOME".into(), "reader".into()));
    let team = |until: &str| lab.write("team", format!("a valid-before={until} {ours}\nb {other}\n"));
    team("20200101").audit("verify run --trust team").exits(3).says("on line 1 of team, `valid-before=20200101`");
    team("29990101").audit("key trust team").exits(0);
    lab.audit("verify run").exits(0);
    lab.edit("reader/trusted_keys", "29990101", "20200101").audit("verify run").exits(3);
    for words in ["team".into(), format!("{other} a comment {ours}")] {
        lab.audit(&format!("key trust {ours}")).exits(0);
        lab.audit("verify run").exits(0);
        team("20200101").audit(&format!("key revoke {words}")).exits(0);
        team("29990101").audit("key trust team").exits(0).says("Still revoked");
        assert_eq!(lab.findings("run", 1), ["revoked_signer"]);
    }
}

#[test]
fn your_own_key_signs_nothing_once_you_have_revoked_it() {
    let lab = Lab::new();
    lab.write("mine.pub", lab.audit("key").exits(0).out).audit("key revoke mine.pub").exits(0);
    for words in ["run study.json --out run", "register study.json --out plan.json", "record --out run -- true"] {
        lab.audit(words).exits(2).says("you have revoked your own key").says("signing.key away");
    }
    assert!(!lab.path("run").exists() && !lab.path("plan.json").exists());
    assert_eq!(lab.audit("key").exits(0).out, lab.read("mine.pub"));
    std::fs::remove_file(lab.path("home/signing.key")).unwrap();
    lab.run();
}
