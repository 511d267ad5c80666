//! A kernel that outlives a block, that is copied, and that talks to its host.

use std::{io, sync::Arc};

use fumehood_workspace::Workspace;

use super::guest::Guest;
use crate::{
    Block, CHANNEL_CALLS, Channel, Errno, Reply, Request, Response, Setup,
    abi::file::{FileStatus, OpenFlags},
    calls::table::number::*,
    fuzzing::{Rig, small_limits},
};

fn inode_of(guest: &mut Guest, fd: u64) -> u64 {
    let status = guest.room(size_of::<FileStatus>());
    guest.call(FSTAT, &[fd, status]).unwrap();
    guest.get::<FileStatus>(status).inode
}

#[test]
fn a_copy_has_open_files_of_its_own_with_the_same_contents_and_identity() {
    let mut guest = Guest::new(Rig::new());
    let files = ["kept", "/var/log/kept", "/tmp/deleted"].map(|path| {
        let fd = guest
            .open(path, OpenFlags::RDWR | OpenFlags::CREAT)
            .unwrap();
        guest.write(fd, "before").unwrap();
        (fd, inode_of(&mut guest, fd))
    });
    guest.unlink("/tmp/deleted").unwrap();
    let ends = guest.room(8);
    guest.call(PIPE2, &[ends]).unwrap();
    let [reading, writing] = guest.get::<[u32; 2]>(ends).map(u64::from);
    guest.write(writing, "queued").unwrap();

    let (rig, workspace) = (&guest.rig, Arc::new(Workspace::default()));
    let copy = (rig.volumes.workspace()).copy_to(&workspace, &small_limits(), |copies| {
        let volumes = rig.volumes.copy(workspace.clone(), copies);
        let setup = Setup {
            volumes: Some(Arc::new(volumes.map_err(io::Error::other)?)),
            ..rig.setup()
        };
        (rig.kernel.copy(guest.tid, setup, copies)).map_err(io::Error::other)
    });
    let mut other = copy.unwrap();
    for own in [" copy", " original"] {
        std::mem::swap(&mut guest.rig.kernel, &mut other);
        for (fd, inode) in files {
            guest.write(fd, own).unwrap();
            guest.call(LSEEK, &[fd]).unwrap();
            assert_eq!(guest.read(fd).unwrap(), format!("before{own}"));
            assert_eq!(inode_of(&mut guest, fd), inode);
        }
        assert_eq!(
            guest.read_file("/var/log/kept").unwrap(),
            format!("before{own}")
        );
        assert_eq!(guest.read(reading).unwrap(), "queued");
    }
    guest.rig.check();
}

#[test]
fn a_file_that_stays_open_is_listed_by_each_block_that_writes_it() {
    let mut guest = Guest::new(Rig::new());
    let fd = guest.open("log", super::guest::CREATE).unwrap();
    assert_eq!(guest.report().files, ["log"]);
    assert_eq!(guest.report().files, [""; 0]);
    guest.write(fd, "more").unwrap();
    assert_eq!(guest.report().files, ["log"]);
}

/// Waits at a call's first attempt, and then doubles its argument.
struct Doubler(bool);

impl Channel for Doubler {
    fn call(&mut self, request: Request<'_>) -> Response {
        match std::mem::replace(&mut self.0, true) {
            false => Response::Wait,
            true => Response::Done(request.call.args[0] * 2),
        }
    }
}

#[test]
fn the_host_answers_its_calls_only_during_the_block_that_gave_a_channel() {
    let (mut guest, number) = (Guest::new(Rig::new()), *CHANNEL_CALLS.start());
    guest.rig.kernel.begin_block(Block {
        output: guest.rig.printed.clone(),
        channel: Some(Box::new(Doubler(false))),
        outside: None,
        scripts: Vec::new(),
    });
    assert_eq!(guest.attempt(number, &[21]), Reply::Wait(None));
    assert_eq!(guest.call(number, &[21]), Ok(42));
    guest.report();
    assert_eq!(guest.call(number, &[21]), Err(Errno::NOSYS));
}
