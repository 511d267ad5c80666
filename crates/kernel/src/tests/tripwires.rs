//! Which paths are violations. The built-in tripwires are tried by names that no real file has.

use super::guest::Guest;
use crate::{
    Errno, PathRules,
    fuzzing::{Rig, small_limits},
};

fn guest(rules: PathRules) -> Guest {
    Guest::new(Rig::with(rules, small_limits()))
}

/// Whether an attempt to read `path` is a violation.
fn trips(guest: &mut Guest, path: &str) -> bool {
    let failed = guest.read_file(path).is_err();
    let tripped = !guest.report().violations.is_empty();
    assert!(failed || !tripped, "{path} was read");
    tripped
}

#[test]
fn g9_sockets_of_engines_credentials_and_other_homes_are_tripwires() {
    let mut guest = guest(PathRules::default());
    guest
        .make_link("innocent", "/etc/sudoers.d/made-up")
        .unwrap();
    for path in [
        "/var/run/docker/made-up",
        "/run/user/made-up/docker.sock",
        "innocent",
        "/tmp/../root/made-up",
        "/home/made-up/.aws/credentials",
    ] {
        assert!(trips(&mut guest, path), "{path}");
        assert!(guest.stat(path).is_err() && !guest.rig.kernel.has_violation());
    }
}

#[test]
fn g9_ordinary_missing_paths_and_the_sessions_own_directories_are_not() {
    let mut guest = guest(PathRules::default());
    guest.make_directory("/home/app").unwrap();
    for path in [
        "/data/x.csv",
        "../x",
        "/setup.cfg",
        "/home/tox.ini",
        "/home/.git/config",
        "/home/user/.ssh/made-up",
        "/home/app/settings",
        "/rootless",
    ] {
        assert!(!trips(&mut guest, path), "{path}");
    }
}

#[test]
fn g9_making_a_directory_disarms_only_a_home() {
    let mut guest = guest(PathRules {
        tripwires: vec!["/vault".into()],
        ..PathRules::default()
    });
    guest.make_directory("/root").unwrap();
    assert!(!trips(&mut guest, "/root/made-up"));
    for path in ["/root/.ssh", "/etc/sudoers.d", "/vault"] {
        assert_eq!(guest.make_directory(path), Err(Errno::ACCES));
        assert!(guest.report().violations[0].contains(path));
        assert!(trips(&mut guest, &format!("{path}/made-up")), "{path}");
    }
}

#[test]
fn g9_the_hosts_own_paths_are_tripwires() {
    let mut guest = guest(PathRules {
        host_paths: vec![
            "/var/log/audit.jsonl".into(),
            "/var/tmp/settings.toml".into(),
        ],
        ..PathRules::default()
    });
    let parent = guest.rig.root.path().canonicalize().unwrap();
    let neighbour = parent.join("canary/a");
    for path in [
        "/var/log/audit.jsonl",
        "/var/tmp/settings.toml",
        neighbour.to_str().unwrap(),
    ] {
        assert!(trips(&mut guest, path), "{path}");
    }
    assert!(!trips(&mut guest, "/var/log/app.log"));
    assert_eq!(
        guest.write_file("/var/log/audit.jsonl", ""),
        Err(Errno::ACCES)
    );
    assert!(guest.report().violations[0].contains("create \"/var/log/audit.jsonl\""));
}

#[test]
fn g9_the_operator_can_add_tripwires_anywhere() {
    let tripwires = [
        "/srv/*/keys",
        "/var/run/agent.sock",
        "/mnt/data/bait",
        "/etc/passwd",
    ];
    let mut guest = guest(PathRules {
        tripwires: tripwires.map(Into::into).into(),
        ..PathRules::default()
    });
    std::fs::write(guest.rig.root.path().join("work/bait"), "").unwrap();
    for path in ["/srv/a/keys/b", "/run/agent.sock", "bait", "/etc/passwd"] {
        assert!(trips(&mut guest, path), "{path}");
    }
    for path in ["/srv/keys", "baited", "/bin/tool"] {
        assert!(!trips(&mut guest, path), "{path}");
    }
}

#[test]
fn g9_following_the_operators_link_out_is_a_violation() {
    let mut guest = guest(PathRules::default());
    assert!(trips(&mut guest, "out/a") && trips(&mut guest, "/mnt/data/abs"));
}

#[test]
fn g9_strict_rules_allow_only_the_usual_directories() {
    let mut guest = guest(PathRules::strict());
    for path in ["a", "/tmp/a", "/home/user/a", "/mnt/data/b"] {
        guest.write_file(path, "").unwrap();
    }
    assert_eq!(guest.write_file("/usr/local/bin/a", ""), Err(Errno::ACCES));
    assert!(!trips(&mut guest, "/etc/optional.conf"));
    assert!(trips(&mut guest, "/data/x.csv") && trips(&mut guest, "../x"));
    assert_eq!(guest.make_directory("/app"), Err(Errno::ACCES));
    assert!(guest.report().violations[0].contains("outside the sandbox"));
}
