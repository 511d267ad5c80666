//! Shared mappings. Where a guest would use its memory, these tests use the file that the scheduler is to put there.

use std::{fs, os::unix::fs::FileExt, path::PathBuf, sync::Arc};

use fumehood_types::Limits;

use super::guest::Guest;
use crate::{
    Effect, Errno, PathRules, Reply, Status, Tid,
    abi::file::OpenFlags,
    calls::table::number::*,
    fuzzing::{Rig, small_limits},
    mappings::PAGE,
};

const ANONYMOUS: u64 = u64::MAX;
const MIB: u64 = 1 << 20;

struct Mapped {
    address: u64,
    length: u64,
    file: Arc<fs::File>,
    offset: u64,
}

impl Mapped {
    /// From the kernel's latest effect.
    fn take(kernel: &mut crate::Kernel) -> Self {
        match std::iter::from_fn(|| kernel.take_effect()).last() {
            Some(Effect::MapShared {
                address,
                length,
                file,
                offset,
                ..
            }) => Self {
                address,
                length,
                file,
                offset,
            },
            other => panic!("nothing was mapped: {other:?}"),
        }
    }

    fn store(&self, at: u64, text: &str) {
        self.file
            .write_all_at(text.as_bytes(), self.offset + at)
            .unwrap();
    }

    fn load(&self, at: u64, length: usize) -> String {
        let mut bytes = vec![0; length];
        self.file
            .read_exact_at(&mut bytes, self.offset + at)
            .unwrap();
        String::from_utf8(bytes).unwrap()
    }
}

fn limits() -> Limits {
    let mut limits = small_limits();
    (limits.memory, limits.disk) = (4 * MIB, 8 * MIB);
    limits
}

fn guest() -> Guest {
    Guest::new(Rig::with(PathRules::default(), limits()))
}

impl Guest {
    fn free_pages(&mut self, length: u64) -> u64 {
        let address = (self.memory.len() as u64).next_multiple_of(PAGE);
        self.memory.resize((address + length) as usize, 0);
        address
    }

    fn map(&mut self, fd: u64, offset: u64, length: u64) -> Result<Mapped, Errno> {
        let address = self.free_pages(length);
        self.call(MAP_SHARED, &[address, length, fd, offset, 1])?;
        Ok(Mapped::take(&mut self.rig.kernel))
    }

    /// Makes the file `data`, of this size and starting with "start".
    fn data(&mut self, size: u64) -> u64 {
        let fd = self
            .open("data", OpenFlags::RDWR | OpenFlags::CREAT)
            .unwrap();
        self.write(fd, "start").unwrap();
        self.call(FTRUNCATE, &[fd, size]).unwrap();
        fd
    }

    fn sync(&mut self, mapped: &Mapped) -> Result<u64, Errno> {
        self.call(SYNC_SHARED, &[mapped.address, mapped.length])
    }

    fn unmap(&mut self, mapped: &Mapped) -> Result<u64, Errno> {
        self.call(UNMAP_SHARED, &[mapped.address, mapped.length])
    }

    fn read_at(&mut self, fd: u64, offset: u64, length: u64) -> String {
        let buffer = self.room(length as usize);
        let length = self.call(PREAD64, &[fd, buffer, length, offset]).unwrap();
        self.text(buffer, length)
    }

    fn write_at(&mut self, fd: u64, offset: u64, text: &str) {
        let address = self.put(text);
        self.call(PWRITE64, &[fd, address, text.len() as u64, offset])
            .unwrap();
    }

    fn on_host(&self, name: &str) -> PathBuf {
        self.rig.root.path().join("work").join(name)
    }

    fn host_file(&self) -> fs::File {
        fs::File::options()
            .write(true)
            .open(self.on_host("data"))
            .unwrap()
    }

    fn on_disk(&self, offset: u64, length: usize) -> String {
        String::from_utf8_lossy(
            &fs::read(self.on_host("data")).unwrap()[offset as usize..][..length],
        )
        .into()
    }

    fn charged(&self) -> u64 {
        self.rig.kernel.services.memory.used()
    }
}

#[test]
fn a_mapping_and_its_file_have_one_content() {
    let mut guest = guest();
    let (fd, other) = (
        guest.data(MIB + 10),
        guest.open("data", OpenFlags::RDWR).unwrap(),
    );
    let (whole, tail) = (
        guest.map(fd, 0, MIB + PAGE).unwrap(),
        guest.map(other, MIB, PAGE).unwrap(),
    );
    assert_eq!(
        (whole.load(0, 6), guest.charged()),
        ("start\0".into(), MIB + PAGE)
    );
    whole.store(MIB - 2, "across");
    assert_eq!(
        (tail.load(0, 4), guest.read_at(other, MIB - 2, 6)),
        ("ross".into(), "across".into())
    );
    guest.write_at(other, MIB - 1, "CR");
    assert_eq!(whole.load(MIB - 2, 6), "aCRoss");
    guest.sync(&whole).unwrap();
    assert_eq!(guest.on_disk(MIB - 2, 6), "aCRoss");

    guest.call(FTRUNCATE, &[fd, 2]).unwrap();
    guest.call(FTRUNCATE, &[fd, MIB + 10]).unwrap();
    assert_eq!(
        (whole.load(0, 4), tail.load(0, 2)),
        ("st\0\0".into(), "\0\0".into())
    );
    tail.store(8, "in and out");
    guest.unmap(&whole).unwrap();
    assert_eq!(guest.charged(), PAGE);
    guest.unmap(&tail).unwrap();
    assert_eq!(
        (guest.on_disk(MIB + 8, 2), guest.stat("data").unwrap().size),
        ("in".into(), MIB + 10)
    );
    guest.rig.check();
}

#[test]
fn a_page_that_is_changed_back_after_a_write_is_still_written() {
    let mut guest = guest();
    let fd = guest.data(5);
    let mapped = guest.map(fd, 0, PAGE).unwrap();
    guest.write_at(fd, 0, "other");
    mapped.store(0, "start");
    guest.sync(&mapped).unwrap();
    assert_eq!(guest.on_disk(0, 5), "start");
}

#[test]
fn only_changed_pages_are_written_so_the_hosts_changes_to_others_stay() {
    let mut guest = guest();
    let fd = guest.data(MIB);
    let mapped = guest.map(fd, 0, MIB).unwrap();
    guest.report();
    assert!(guest.report().files.is_empty());
    guest.host_file().write_all_at(b"host", 0).unwrap();
    mapped.store(PAGE, "guest");
    assert_eq!(guest.report().files, ["data"]);
    assert_eq!(
        (guest.on_disk(0, 5), guest.on_disk(PAGE, 5)),
        ("hostt".into(), "guest".into())
    );
}

#[test]
fn a_mapping_outlives_its_descriptor_and_follows_its_file_from_block_to_block() {
    let mut guest = guest();
    let fd = guest.data(5);
    let mapped = guest.map(fd, 0, PAGE).unwrap();
    guest.call(CLOSE, &[fd]).unwrap();
    guest.rig.kernel.end_block();
    fs::write(guest.on_host("data"), "from the host").unwrap();
    guest.rig.begin_block();
    assert_eq!(mapped.load(0, 13), "from the host");
    guest.rename("data", "moved").unwrap();
    guest.report();
    mapped.store(9, "cell");
    assert_eq!(guest.report().files, ["moved"]);
    assert_eq!(fs::read(guest.on_host("moved")).unwrap(), b"from the cell");
}

#[test]
fn however_its_last_process_ends_the_changes_reach_the_file() {
    let endings: [fn(Guest, u64); 4] = [
        |mut guest, _| assert_eq!(guest.attempt(EXIT_GROUP, &[]), Reply::Gone),
        |mut guest, _| guest.rig.kernel.end(guest.tid, Status::Signalled(9)),
        |mut guest, tool| assert_eq!(guest.attempt(EXECVE, &[tool]), Reply::Gone),
        |guest, _| drop(guest.rig.kernel),
    ];
    for ending in endings {
        let mut guest = guest();
        let (fd, tool) = (guest.data(5), guest.put("/bin/tool"));
        let (mapped, on_host) = (
            guest.map(fd, 0, PAGE).unwrap(),
            fs::File::open(guest.on_host("data")).unwrap(),
        );
        let (parent, child) = (guest.tid, guest.call(FORK, &[]).unwrap() as Tid);
        guest.rig.kernel.end(parent, Status::Exited(0));
        guest.tid = child;
        assert_eq!(guest.charged(), PAGE);
        mapped.store(0, "child");
        ending(guest, tool);
        assert_eq!(std::io::read_to_string(on_host).unwrap(), "child");
    }
}

#[test]
fn a_write_that_cannot_reach_its_file_fails_the_flush_the_unmapping_and_the_exit() {
    let mut guest = guest();
    let fd = guest.data(2 * PAGE);
    let mapped = guest.map(fd, 0, 2 * PAGE).unwrap();
    guest.host_file().set_len(0).unwrap();
    mapped.store(PAGE, "lost");
    assert!(
        mapped.file.set_len(0).is_err(),
        "the host could be sent SIGBUS"
    );
    assert_eq!(
        (guest.sync(&mapped), guest.unmap(&mapped)),
        (Err(Errno::IO), Err(Errno::IO))
    );
    assert_eq!(guest.attempt(EXIT_GROUP, &[0]), Reply::Gone);
    assert_eq!(guest.rig.kernel.status(guest.tid), Some(Status::Exited(1)));
    let advice = r#"Changes made through mmap did not reach "/workspace/data", because they lie beyond its end."#;
    assert_eq!(guest.rig.kernel.end_block().advice, [advice]);
    assert_eq!(guest.charged(), 0);
}

#[test]
fn a_write_that_failed_is_kept_and_made_once_it_can_be() {
    let mut guest = guest();
    let fd = guest.data(PAGE);
    let mapped = guest.map(fd, 0, 2 * PAGE).unwrap();
    mapped.store(PAGE, "kept");
    assert_eq!(guest.sync(&mapped), Err(Errno::IO));
    guest.call(FTRUNCATE, &[fd, 2 * PAGE]).unwrap();
    guest.unmap(&mapped).unwrap();
    assert_eq!(guest.on_disk(PAGE, 4), "kept");
}

#[test]
fn a_deleted_file_keeps_its_changes_while_it_is_open() {
    let mut guest = guest();
    let fd = guest.data(5);
    let mapped = guest.map(fd, 0, PAGE).unwrap();
    guest.unlink("data").unwrap();
    mapped.store(0, "still");
    guest.unmap(&mapped).unwrap();
    assert_eq!(guest.read_at(fd, 0, 9), "still");
    guest.rig.check();
}

#[test]
fn shared_memory_counts_against_the_limit_and_moves_in_steps() {
    let mut guest = guest();
    assert_eq!(guest.map(ANONYMOUS, 0, 5 * MIB).err(), Some(Errno::NOMEM));
    assert_eq!(guest.charged(), 0);
    let address = guest.free_pages(MIB);
    assert_eq!(
        guest.attempt(MAP_SHARED, &[address, MIB, ANONYMOUS, 0, 1]),
        Reply::Again
    );
    guest
        .call(MAP_SHARED, &[address, MIB, ANONYMOUS, 0, 1])
        .unwrap();
    let mapped = Mapped::take(&mut guest.rig.kernel);
    assert_eq!((mapped.length, guest.charged()), (MIB, MIB));
    guest.unmap(&mapped).unwrap();
    let mut end = address + MIB;
    while let Some(Effect::UnmapShared {
        address, length, ..
    }) = guest.rig.kernel.take_effect()
    {
        assert_eq!(address + length, end);
        end = address;
    }
    assert_eq!((end, guest.charged()), (address, 0));
}

#[test]
fn the_number_of_mappings_is_bounded() {
    let mut guest = guest();
    let fd = guest.data(5);
    let made = std::iter::from_fn(|| guest.map(fd, 0, PAGE).ok()).count();
    assert_eq!((made, guest.call(FORK, &[])), (768, Err(Errno::NOMEM)));
    assert!(guest.report().advice[0].contains("shared mappings"));
    guest.rig.check();
}

#[test]
fn what_cannot_be_mapped_is_refused() {
    let mut guest = guest();
    let fd = guest.data(5);
    let (taken, free) = (
        guest.map(fd, 0, 2 * PAGE).unwrap().address,
        guest.free_pages(PAGE),
    );
    let [reading, writing] =
        [OpenFlags::empty(), OpenFlags::WRONLY].map(|it| guest.open("data", it).unwrap());
    for (arguments, errno) in [
        ([free, PAGE, reading, 0, 1], Errno::ACCES),
        ([free, PAGE, writing, 0, 0], Errno::ACCES),
        ([free, PAGE, 0, 0, 0], Errno::NODEV),
        ([free, PAGE, 20, 0, 0], Errno::BADF),
        ([free, PAGE, fd, 1, 0], Errno::INVAL),
        ([free, PAGE, fd, 1 << 63, 0], Errno::INVAL),
        ([free, 0, fd, 0, 0], Errno::INVAL),
        ([free - 1, PAGE, fd, 0, 0], Errno::INVAL),
        ([taken + PAGE, PAGE, fd, 0, 0], Errno::INVAL),
        ([free, MIB, fd, 0, 0], Errno::FAULT),
        ([0, PAGE, fd, 0, 0], Errno::FAULT),
    ] {
        assert_eq!(
            guest.call(MAP_SHARED, &arguments),
            Err(errno),
            "{arguments:?}"
        );
    }
    let in_image = guest.open("/etc/passwd", OpenFlags::empty()).unwrap();
    guest
        .call(MAP_SHARED, &[free, PAGE, in_image, 0, 0])
        .unwrap();
    assert_eq!(guest.text(free, 4), "user");
}

#[test]
fn a_futex_in_shared_memory_wakes_another_process_at_another_address() {
    let mut guest = guest();
    let fd = guest.data(2 * PAGE);
    let theirs = guest.map(fd, 0, 2 * PAGE).unwrap().address + PAGE;
    let (parent, child) = (guest.tid, guest.call(FORK, &[]).unwrap() as Tid);
    let ours = guest.map(fd, PAGE, PAGE).unwrap().address;
    guest.tid = child;
    assert_eq!(guest.attempt(FUTEX, &[theirs, 0, 0]), Reply::Wait(None));
    guest.tid = parent;
    assert_eq!(
        (
            guest.call(FUTEX, &[ours + 4, 1, 1]),
            guest.call(FUTEX, &[ours, 1, 1])
        ),
        (Ok(0), Ok(1))
    );
    guest.tid = child;
    assert_eq!(guest.call(FUTEX, &[theirs, 0, 0]), Ok(0));
}

#[test]
fn a_forked_session_has_a_copy_of_the_pages() {
    let mut guest = guest();
    let original = guest.map(ANONYMOUS, 0, MIB).unwrap();
    original.store(MIB - 6, "before");
    let mut kernel = (guest.rig.kernel)
        .copy(guest.tid, guest.rig.setup(), &Default::default())
        .unwrap();
    let copy = Mapped::take(&mut kernel);
    original.store(MIB - 6, "after!");
    assert_eq!(
        (copy.address, copy.load(MIB - 6, 6)),
        (original.address, "before".into())
    );
    assert_eq!(kernel.services.memory.used(), MIB);
}
