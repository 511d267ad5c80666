//! The session's own root, around the read-only image.

use std::{fs, io::ErrorKind, path::Path};

use fumehood_types::{Finished, Limits};

use super::guest::{CREATE, CWD, Guest};
use crate::{
    Errno, PathRules, SandboxFiles,
    abi::file::AtFlags,
    calls::table::number::*,
    fuzzing::{Rig, small_limits},
};

fn guest() -> Guest {
    Guest::new(Rig::new())
}

#[test]
fn the_whole_root_can_be_written_and_lasts_from_block_to_block() {
    let mut guest = guest();
    guest.make_directory("/app").unwrap();
    let paths = [
        "/app/a",
        "/a",
        "/opt/a",
        "/var/log/a",
        "/usr/local/bin/a",
        "/etc/a",
    ];
    for path in paths {
        assert_eq!(guest.read_file(path), Err(Errno::NOENT));
        guest.write_file(path, path).unwrap();
    }
    let report = guest.report();
    assert!(report.violations.is_empty() && report.files.is_empty());
    guest.rig.next_block();
    guest.tid = guest.rig.first;
    for path in paths {
        assert_eq!(guest.read_file(path).unwrap(), path);
    }
    assert_eq!(guest.list("/etc").unwrap(), ["a", "passwd"]);
    assert_eq!(
        guest.list("/usr/local").unwrap(),
        ["bin", "etc", "lib", "share", "src"]
    );
    guest.rig.check();
}

#[test]
fn a_block_that_only_looks_leaves_the_disk_alone() {
    let mut guest = guest();
    assert_eq!(guest.read_file("/data/x.csv"), Err(Errno::NOENT));
    assert_eq!(guest.read_file("/tmp/x"), Err(Errno::NOENT));
    assert_eq!(guest.list("/var/log").unwrap(), [""; 0]);
    assert!(!guest.rig.volumes.workspace().has_temporary_files());
}

#[test]
fn g7_nothing_of_the_image_can_be_changed_hidden_or_shadowed() {
    let rules = PathRules {
        sealed: vec!["/usr/lib/python".into()],
        ..PathRules::default()
    };
    let mut guest = Guest::new(Rig::with(rules, small_limits()));
    guest.write_file("/etc/mine", "mine").unwrap();
    let opt = guest.put("/opt");
    for refused in [
        guest.write_file("/etc/passwd", ""),
        guest.unlink("/etc/passwd"),
        guest.rename("/etc/passwd", "/etc/old"),
        guest.rename("/etc/mine", "/etc/passwd"),
        guest.rename("/etc", "/elsewhere"),
        guest
            .call(UNLINKAT, &[CWD, opt, AtFlags::REMOVEDIR.bits().into()])
            .map(drop),
        guest.make_directory("/usr/lib/python/os"),
        guest.write_file("/dev/mine", ""),
    ] {
        assert_eq!(refused, Err(Errno::ACCES));
    }
    assert_eq!(
        guest.read_file("/etc/passwd").unwrap(),
        "user:x:1000:1000\n"
    );
}

#[test]
fn the_root_and_the_work_directory_share_one_quota() {
    let (mut guest, half) = (guest(), "x".repeat(160_000));
    guest.write_file("/opt/half", &half).unwrap();
    assert_eq!(guest.write_file("half", &half), Err(Errno::NOSPC));
    assert!(guest.report().advice[0].contains("of disk"));
    guest.unlink("/opt/half").unwrap();
    guest.write_file("half", &half).unwrap();
    guest.rig.check();
}

#[test]
fn mnt_data_is_the_work_directory() {
    let mut guest = guest();
    guest.write_file("/mnt/data/a", "one").unwrap();
    guest.rename("/workspace/a", "/mnt/data/b").unwrap();
    assert_eq!(guest.read_file("b").unwrap(), "one");
    assert_eq!(
        fs::read(guest.rig.root.path().join("work/b")).unwrap(),
        b"one"
    );
    assert_eq!(guest.report().files, ["b"]);
}

#[test]
fn the_list_of_changed_files_is_marked_only_if_it_is_cut() {
    let mut guest = Guest::new(Rig::with(PathRules::default(), Limits::default()));
    for (directory, keeps_all) in [("c", true), ("d", false)] {
        guest.make_directory(directory).unwrap();
        for number in 0..=Finished::MAX_FILES {
            guest
                .write_file(&format!("{directory}/{number}"), "")
                .unwrap();
        }
        if !keeps_all {
            guest.unlink("d/0").unwrap();
            guest.rename("d", "e").unwrap();
        }
        let report = guest.report();
        assert_eq!(report.files.len(), Finished::MAX_FILES);
        assert_eq!(report.files_truncated, keeps_all);
        assert_eq!(report.files[0], if keeps_all { "c/0" } else { "e/1" });
    }
    for number in 0..=Finished::MAX_FILES {
        guest.unlink(&format!("c/{number}")).unwrap();
    }
    let report = guest.report();
    assert!(report.deleted.len() == Finished::MAX_FILES && report.files_truncated);
    let odd = guest.put(b"caf\xe9");
    guest
        .call(OPENAT, &[CWD, odd, CREATE.bits().into(), 0o644])
        .unwrap();
    assert_eq!(guest.report().files, [r"caf\xe9"]);
}

#[test]
fn the_host_reads_and_writes_any_path_as_a_block_would() {
    let mut guest = guest();
    guest.make_link("/current", "/srv").unwrap();
    let mut files = SandboxFiles::new(guest.rig.setup()).unwrap();
    files.write(Path::new("/current/site/a"), b"first").unwrap();
    files.write(Path::new("/srv/site/a"), b"second").unwrap();
    assert_eq!(guest.read_file("/srv/site/a").unwrap(), "second");

    let too_much = files.write(Path::new("/srv/site/a"), &vec![0; 400_000]);
    assert_eq!(too_much.unwrap_err().kind(), ErrorKind::QuotaExceeded);
    let part = files.read(Path::new("/current/site/a"), 2..100).unwrap();
    assert_eq!((part.size, part.bytes), (6, b"cond".into()));
    assert_eq!(
        files.read(Path::new("/etc/passwd"), 0..4).unwrap().bytes,
        b"user"
    );

    let in_image = files.write(Path::new("/etc/passwd"), b"");
    assert_eq!(in_image.unwrap_err().kind(), ErrorKind::PermissionDenied);
    for path in ["/dev/zero", "/srv"] {
        let error = files.read(Path::new(path), 0..1).unwrap_err();
        assert_eq!(error.to_string(), "it is not a regular file");
    }
    guest.make_link("/way", "/workspace/out").unwrap();
    assert!(files.read(Path::new("/way/a"), 0..1).is_err());
    assert!(files.write(Path::new("/way/a"), b"").is_err());
    guest.rig.check();
}
