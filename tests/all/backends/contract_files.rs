//! The cases of the contract that concern transfers and the disk limit.

use std::{fs, sync::Arc};

use fumehood::{Status, backend::Backend};

use super::rig::{Rig, bash, printed, python};
use crate::support::assert_has;

type Place = Arc<dyn Backend>;

pub async fn a_deleted_upload_gives_its_quota_back(place: Place) {
    let rig = Rig::new(place, "limits.disk = '100KiB'");
    let mut session = rig.session();
    for name in ["a", "b", "c"] {
        session.upload(name, [0; 70_000]).await.unwrap();
        let refused = session.upload("more", [0; 70_000]).await;
        assert_has(refused.unwrap_err(), "uploads are limited");
        printed(bash(&mut session, &format!("rm {name}")).await);
    }
    // Uploads and blocks each have the whole limit.
    session.upload("d", [0; 70_000]).await.unwrap();
    printed(bash(&mut session, "mv d e").await);
    session.upload("d", [0; 70_000]).await.unwrap();
    printed(bash(&mut session, "mv d f").await);
    assert!(session.upload("d", [0; 70_000]).await.is_err());
}

pub async fn named_blocks_and_their_writes_share_the_disk_limit(place: Place) {
    let rig = Rig::new(place, "limits.disk = '100KiB'");
    let mut session = rig.session();
    let named = |name: &str| format!("# filename: /mnt/data/{name}\n#{}", "x".repeat(40_000));
    printed(bash(&mut session, "head -c 40000 /dev/zero >data").await);
    for _ in 0..3 {
        assert_eq!(python(&mut session, &named("a.py")).await.files, ["a.py"]);
    }
    let refused = python(&mut session, &named("b.py")).await;
    assert_eq!(refused.status, Status::Rejected);
    assert_has(refused.output, "limit of 100.0 KiB of disk");
    printed(bash(&mut session, "rm data").await);
    printed(python(&mut session, &named("b.py")).await);
    let over = bash(&mut session, "head -c 40000 /dev/zero >data").await;
    assert!(!over.is_success() || session.download("data").await.is_err());
}

pub async fn a_long_list_of_files_is_cut_with_a_mark(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let few = python(&mut session, "open('few', 'w').close()").await;
    assert!(!few.files_truncated);
    let code = "# filename: z.py\nfor n in range(1001): open(f'f{n}', 'w').close()";
    let many = python(&mut session, code).await;
    assert_eq!((many.files.len(), many.files_truncated), (1000, true));
    assert_eq!(many.files[999], "z.py");
    assert_has(many.output, "list of changed files is truncated");
    assert_eq!(rig.log().matches(r#""files_truncated":true"#).count(), 1);
}

pub async fn a_supplied_directory_that_is_made_again_works_after_a_restart(place: Place) {
    let rig = Rig::new(place, "");
    let mut session = rig.session_in_work_dir();
    printed(bash(&mut session, "touch old").await);
    fs::remove_dir_all(rig.work_dir()).unwrap();
    fs::write(rig.work_dir().join("new"), "anew").unwrap();
    session.restart().await.unwrap();
    assert_eq!(
        printed(bash(&mut session, "cp new copy; cat *").await),
        "anewanew"
    );
    assert_eq!(fs::read(rig.work_dir().join("copy")).unwrap(), b"anew");
}

pub async fn a_path_outside_the_work_directory_is_served_or_refused(place: Place) {
    let has_own_root = place.has_own_root();
    let rig = Rig::new(place, "limits.disk = '8MiB'");
    let mut session = rig.session();
    let uploaded = session.upload("/app/in/it's $a.bin", [0, 255, 10]).await;
    if !has_own_root {
        assert_has(uploaded.unwrap_err(), "transfers no other files");
        let refused = session.download("/etc/passwd").await;
        return assert_has(refused.unwrap_err(), "transfers no other files");
    }
    uploaded.unwrap();
    printed(bash(&mut session, "cat /app/in/* /app/in/* >/var/log/out").await);
    let twice = session.download("/var/log/out").await.unwrap();
    assert_eq!(twice, [0, 255, 10, 0, 255, 10]);
    assert_has(rig.log(), r#""name":"/app/in/it's $a.bin""#);
    assert_has(rig.log(), r#""event":"download""#);

    assert!(
        session
            .upload("/var/log/out", vec![1; 9 << 20])
            .await
            .is_err()
    );
    assert_eq!(session.download("/var/log/out").await.unwrap(), twice);
    assert!(session.upload("/bin/bash", "").await.is_err());
    assert_has(
        session.download("/app/no").await.unwrap_err(),
        "No such file",
    );
    for name in ["/app", "/dev/zero"] {
        assert!(session.download(name).await.is_err(), "{name}");
    }
    session.restart().await.unwrap();
    assert!(session.download("/var/log/out").await.is_err());
}
