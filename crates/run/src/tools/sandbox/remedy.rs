//! What to do when bubblewrap doesn't start. Its own message rarely names the setting that is in the way.

use std::fs;

/// For a failure of unknown cause.
pub const GENERAL: &str = "the host must let you make user namespaces or containers; as root, a sandbox runs as `nobody`, \
                           who must be able to reach TMPDIR and each mount";

/// `said` is bubblewrap's message, and `program` its path.
pub fn for_bubblewrap(said: &str, program: &str) -> String {
    choose(said, program, |name| fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/"))).ok())
}

/// `setting` gives the value of one of the kernel's settings.
fn choose(said: &str, program: &str, setting: impl Fn(&str) -> Option<String>) -> String {
    let is = |name: &str, value: &str| setting(name).is_some_and(|found| found.trim() == value);
    let is_about_namespaces = ["namespace", "uid map", "gid map", "loopback"].iter().any(|words| said.contains(words));
    let remedy = if said.contains("Can't mount proc") {
        "a container hides parts of /proc; run `audit` on the host, or start the container with --privileged".into()
    } else if !is_about_namespaces {
        return GENERAL.into();
    } else if is("user.max_user_namespaces", "0") || said.contains("ENOSPC") {
        "user namespaces are turned off or used up; run `sudo sysctl user.max_user_namespaces=15000`".into()
    } else if is("kernel.unprivileged_userns_clone", "0") {
        "only root may make user namespaces; run `sudo sysctl kernel.unprivileged_userns_clone=1`".into()
    } else if is("kernel.apparmor_restrict_unprivileged_userns", "1") {
        format!(
            "AppArmor restricts user namespaces, as on Ubuntu from 24.04; allow them for bubblewrap alone with\n  \
             echo 'abi <abi/4.0>, profile sealrun-bwrap \"{program}\" flags=(unconfined) {{ userns, }}' \
             | sudo tee /etc/apparmor.d/sealrun-bwrap\n  sudo apparmor_parser -r /etc/apparmor.d/sealrun-bwrap"
        )
    } else {
        "you may not make user namespaces here; in a container, run `audit` on the host or start it with --privileged"
            .into()
    };
    format!("{remedy}\nor else use type = \"container\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_remedy_names_the_setting_that_is_in_the_way() {
        let ubuntu = ("kernel.apparmor_restrict_unprivileged_userns", "1\n");
        for (said, (name, value), expected) in [
            ("bwrap: setting up uid map: Permission denied", ubuntu, "sealrun-bwrap \"/usr/bin/bwrap\""),
            ("bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted", ubuntu, "apparmor_parser"),
            ("bwrap: Can't find source path /data: Permission denied", ubuntu, "each mount"),
            ("bwrap: No permissions to create new namespace", ("kernel.unprivileged_userns_clone", "0"), "clone=1"),
            ("bwrap: Creating new namespace failed", ("user.max_user_namespaces", "0"), "namespaces=15000"),
            ("bwrap: No permissions to create new namespace", ("", ""), "in a container"),
        ] {
            let remedy = choose(said, "/usr/bin/bwrap", |asked| (asked == name).then(|| value.into()));
            assert!(remedy.contains(expected), "{said}: {remedy}");
        }
    }
}
