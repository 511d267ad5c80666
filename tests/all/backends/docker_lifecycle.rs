//! How containers start and end, and what they leave in the work directory.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::Path,
};

use fumehood::{AlertKind, Block, Config, Error, Language, Status, approve_with};
use tempfile::TempDir;

use super::{
    daemon::{containers, docker, docker_backend},
    rig::{Rig, backend, bash, failure_of, printed},
};

pub fn owner_and_mode(path: &Path) -> (u32, u32, u32) {
    let metadata = fs::symlink_metadata(path).unwrap();
    (metadata.uid(), metadata.gid(), metadata.mode() & 0o7777)
}

#[tokio::test]
async fn an_unreachable_engine_halts_and_nothing_falls_back() {
    let dir = TempDir::new().unwrap();
    let host = format!("unix://{}/absent.sock", dir.path().display());
    let backends = [
        backend("docker", &format!("host = {host:?}")),
        backend("local", ""),
    ];
    let rig = Rig::with(fumehood::ApproveAll, backends, "");
    assert!(failure_of(&rig).await.contains(&host));
}

#[tokio::test]
async fn a_missing_image_is_not_pulled() {
    if docker_backend("").is_none() {
        return;
    }
    // Were it pulled after all, the request would come here.
    let registry = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    registry.set_nonblocking(true).unwrap();
    let image = format!("{}/absent:1", registry.local_addr().unwrap());
    let rig = Rig::new(backend("docker", &format!("image = {image:?}")), "");
    assert!(
        failure_of(&rig)
            .await
            .contains(&format!("docker pull {image}"))
    );
    assert!(registry.accept().is_err());

    registry.set_nonblocking(false).unwrap();
    let (asked, was_asked) = std::sync::mpsc::channel();
    std::thread::spawn(move || registry.incoming().try_for_each(|_| asked.send(())));
    let rig = Rig::new(
        backend("docker", &format!("image = {image:?}\npull = true")),
        "",
    );
    assert!(failure_of(&rig).await.contains("could not pull"));
    was_asked.try_recv().unwrap();
}

#[tokio::test]
async fn what_the_engine_refuses_is_named_and_leaves_no_container() {
    for (section, cause) in [
        ("runtime = 'absent-runtime'", "absent-runtime"),
        ("network = 'absent-network'", "absent-network"),
        ("gpus = ['absent-gpu']", "gpu"),
    ] {
        let Some(place) = docker_backend(section) else {
            return;
        };
        let rig = Rig::new(place, "");
        let failure = failure_of(&rig).await;
        assert!(failure.contains(cause), "{failure}");
        assert!(containers(rig.intents()[0]["session"].as_str().unwrap()).is_empty());
    }
}

#[test]
fn unsafe_settings_are_refused() {
    for section in [
        "network = 'host'",
        "cpus = 0.0",
        "image = '../containers/x'",
        "privileged = true",
    ] {
        let made = Config::parse(&format!("[docker]\n{section}"))
            .and_then(|config| config.make_backend("docker"));
        assert!(matches!(made, Err(Error::Config(_))), "{section}");
    }
}

#[tokio::test]
async fn containers_are_removed_on_close_and_on_drop() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let (mut closed, mut dropped) = (rig.session(), rig.session());
    tokio::try_join!(closed.start(), dropped.start()).unwrap();
    let ids = [closed.id().to_owned(), dropped.id().to_owned()];
    assert_eq!(ids.each_ref().map(|id| containers(id).len()), [1, 1]);
    closed.close().await.unwrap();
    drop(dropped);
    assert_eq!(ids.each_ref().map(|id| containers(id).len()), [0, 0]);
}

#[tokio::test]
async fn a_container_that_was_removed_halts_the_session() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    session.start().await.unwrap();
    docker(&["rm", "--force", &containers(session.id())[0]]);
    assert!(session.run(Block::new(Language::Sh, "true")).await.is_err());
    assert_eq!(rig.alerts(), [AlertKind::BackendUnavailable]);
    session.resume().unwrap();
    printed(bash(&mut session, "true").await);
}

#[tokio::test]
async fn the_work_directory_stays_the_host_users() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let (dir, outside) = (rig.work_dir(), rig.dir.path().join("outside"));
    fs::create_dir(dir.join("sub")).unwrap();
    fs::write(dir.join("sub/old"), "old\n").unwrap();
    fs::set_permissions(dir.join("sub/old"), Permissions::from_mode(0o600)).unwrap();
    fs::set_permissions(&dir, Permissions::from_mode(0o750)).unwrap();
    fs::write(&outside, "").unwrap();
    symlink(&outside, dir.join("link")).unwrap();
    let watched = [dir.clone(), dir.join("sub/old"), dir.join("link"), outside];
    let before = watched.each_ref().map(|path| owner_and_mode(path));

    let mut session = rig.session_in_work_dir();
    printed(
        bash(
            &mut session,
            "echo new >>sub/old && mkdir made && touch made/a && ln made/a b",
        )
        .await,
    );
    printed(bash(&mut session, "echo again >>b && chmod 777 .").await);
    assert_eq!(watched.each_ref().map(|path| owner_and_mode(path)), before);
    for made in ["made", "made/a"] {
        let (user, group, _) = owner_and_mode(&dir.join(made));
        assert_eq!((user, group), (before[0].0, before[0].1));
    }
    assert_eq!(
        fs::read_to_string(dir.join("sub/old")).unwrap(),
        "old\nnew\n"
    );
}

#[tokio::test]
async fn a_root_host_lends_nothing_outside_and_gains_no_set_id_file() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let (dir, outside) = (rig.work_dir(), rig.dir.path().join("outside"));
    let before = owner_and_mode(&dir);
    if before.0 != 0 {
        return crate::support::skip("needs to run as root");
    }
    fs::write(&outside, "").unwrap();
    fs::hard_link(&outside, dir.join("second-name")).unwrap();
    let code = "echo changed >second-name; touch marked; chmod 6755 marked; chmod 777 .";
    printed(bash(&mut rig.session_in_work_dir(), code).await);
    assert_eq!(fs::read_to_string(&outside).unwrap(), "");
    assert_eq!(owner_and_mode(&dir.join("marked")), (0, before.1, 0o755));
    assert_eq!(owner_and_mode(&dir), before);
}

#[tokio::test]
async fn two_sessions_can_share_a_work_directory() {
    let Some(place) = docker_backend("") else {
        return;
    };
    let rig = Rig::new(place, "");
    let (mut slow, mut quick) = (rig.session_in_work_dir(), rig.session_in_work_dir());
    let (slow, quick) = tokio::join!(
        bash(&mut slow, "sleep 1; touch a"),
        bash(&mut quick, "touch b")
    );
    assert_eq!((slow.exit_code, quick.exit_code), (Some(0), Some(0)));
}

#[tokio::test]
async fn the_init_command_is_approved_recorded_and_run_once_a_container() {
    let Some(place) = docker_backend("init_command = 'echo ready >>/tmp/init'") else {
        return;
    };
    let rig = Rig::new(place.clone(), "allowed_sources = ['model']");
    let options = fumehood::SessionOptions::new().source("model");
    let mut session = rig.dispatcher.session_with(options).unwrap();
    for restart in [false, true, false] {
        assert_eq!(
            printed(bash(&mut session, "cat /tmp/init").await),
            "ready\n"
        );
        if restart {
            session.restart().await.unwrap();
        }
    }
    let sources: Vec<_> = rig
        .intents()
        .iter()
        .map(|intent| intent["source"].clone())
        .collect();
    assert_eq!(
        sources,
        ["init_command", "model", "model", "init_command", "model"]
    );

    let rig = Rig::with(
        approve_with(|request| request.source.is_none()),
        [place],
        "",
    );
    let mut session = rig.session();
    assert_eq!(bash(&mut session, "true").await.status, Status::Rejected);
    assert_eq!(rig.alerts(), [AlertKind::Denial]);
    assert!(containers(session.id()).is_empty());
}

#[tokio::test]
async fn a_failing_init_command_halts_the_session() {
    let Some(place) = docker_backend("init_command = 'echo no such package; exit 9'") else {
        return;
    };
    let rig = Rig::new(place, "");
    let mut session = rig.session();
    let outcome = bash(&mut session, "touch ran").await;
    assert_eq!(outcome.status, Status::Rejected);
    assert!(outcome.output.contains("no such package") && session.halt().is_some());
    assert_eq!(session.list_files().await.unwrap(), []);
}
