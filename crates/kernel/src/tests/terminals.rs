//! Pseudo-terminals.

use super::guest::Guest;
use crate::{
    Errno, Status, Tid,
    abi::{file::OpenFlags, poll::PollEvents, signal, terminal::*},
    calls::table::number::*,
    fuzzing::Rig,
};

const AT_ONCE: OpenFlags = OpenFlags::RDWR.union(OpenFlags::NONBLOCK);

impl Guest {
    /// The master and the slave of a first terminal, which never wait.
    fn terminal(&mut self) -> [u64; 2] {
        let (master, zero) = (self.open("/dev/ptmx", AT_ONCE).unwrap(), self.put(&0_u32));
        assert_eq!(self.open("/dev/pts/0", AT_ONCE), Err(Errno::IO));
        self.call(IOCTL, &[master, TIOCSPTLCK.into(), zero])
            .unwrap();
        [master, self.open("/dev/pts/0", AT_ONCE).unwrap()]
    }

    /// All that there is to read, read by read.
    fn reads(&mut self, fd: u64) -> Vec<String> {
        std::iter::from_fn(|| self.read(fd).ok()).collect()
    }

    /// A child that leads a session with this terminal, and that holds no master.
    fn leader(&mut self, [master, slave]: [u64; 2]) -> Tid {
        let child = self.call(FORK, &[]).unwrap() as Tid;
        let parent = std::mem::replace(&mut self.tid, child);
        self.close(master);
        self.call(SETSID, &[]).unwrap();
        assert_eq!(self.open("/dev/tty", AT_ONCE), Err(Errno::NXIO));
        self.call(IOCTL, &[slave, TIOCSCTTY.into()]).unwrap();
        self.open("/dev/tty", AT_ONCE).unwrap();
        self.tid = parent;
        child
    }
}

#[test]
fn keys_are_edited_echoed_and_read_by_the_line() {
    for (keys, lines, screen) in [
        ("a\rb\nc", &["a\n", "b\n"][..], "a\r\nb\r\nc"),
        ("ab\x7fc\n", &["ac\n"], "ab\x08 \x08c\r\n"),
        ("a b\x17c\n", &["a c\n"], "a b\x08 \x08c\r\n"),
        ("a\x15\x7fb\n", &["b\n"], "a\x08 \x08b\r\n"),
        ("a\x04\x04", &["a", ""], "a"),
        ("a\x03b\n", &["b\n"], "a^Cb\r\n"),
        ("\x16\x03\n", &["\x03\n"], "^C\r\n"),
    ] {
        let mut guest = Guest::new(Rig::new());
        let [master, slave] = guest.terminal();
        guest.write(master, keys).unwrap();
        assert_eq!(guest.reads(slave), lines, "{keys:?}");
        assert_eq!(guest.reads(master).concat(), screen, "{keys:?}");
    }
}

#[test]
fn raw_mode_passes_bytes_as_they_are() {
    let mut guest = Guest::new(Rig::new());
    let ([master, slave], raw) = (guest.terminal(), guest.put(&Termios::default()));
    guest.write(master, "typed").unwrap();
    guest.call(IOCTL, &[slave, TCSETS.into(), raw]).unwrap();
    guest.write(master, "\x03\x7f\r").unwrap();
    guest.write(slave, "\n").unwrap();
    assert_eq!(
        [guest.reads(slave), guest.reads(master)],
        [["typed\x03\x7f\r"], ["typed\n"]]
    );
}

#[test]
fn keys_and_hanging_up_signal_only_the_terminals_session() {
    for (keys, number) in [
        ("\x03", signal::INT),
        ("\x1c", signal::QUIT),
        ("", signal::HUP),
    ] {
        let mut guest = Guest::new(Rig::new());
        let ends @ [master, _] = guest.terminal();
        let leader = guest.leader(ends);
        guest.write(master, keys).unwrap();
        guest.close(master);
        assert_eq!(
            guest.rig.kernel.status(leader),
            Some(Status::Signalled(number))
        );
        assert_eq!(guest.rig.kernel.status(guest.tid), None);
        guest.rig.check();
    }
}

#[test]
fn a_background_job_that_reads_is_stopped() {
    let mut guest = Guest::new(Rig::new());
    let ends @ [master, slave] = guest.terminal();
    guest.write(master, "line\n").unwrap();
    let leader = guest.leader(ends);
    guest.tid = leader;
    let job = guest.call(FORK, &[]).unwrap();
    guest.call(SETPGID, &[job, job]).unwrap();
    guest.tid = job as Tid;
    assert_eq!(guest.read(slave), Err(Errno::AGAIN));
    assert!(guest.rig.kernel.is_stopped(guest.tid));
    guest.tid = leader;
    assert_eq!(guest.read(slave).unwrap(), "line\n");
}

#[test]
fn each_end_learns_that_the_other_has_gone() {
    let mut guest = Guest::new(Rig::new());
    let [master, slave] = guest.terminal();
    assert_eq!(guest.list("/dev/pts").unwrap(), ["0"]);
    guest.write(slave, "last\n").unwrap();
    guest.close(slave);
    assert!(guest.events(master).contains(PollEvents::HUP));
    assert_eq!(
        [guest.read(master), guest.read(master)],
        [Ok("last\r\n".into()), Err(Errno::IO)]
    );
    let slave = guest.open("/dev/pts/0", AT_ONCE).unwrap();
    guest.close(master);
    assert_eq!(
        (guest.read(slave), guest.write(slave, "x")),
        (Ok(String::new()), Err(Errno::IO))
    );
    assert_eq!(guest.open("/dev/pts/0", AT_ONCE), Err(Errno::NOENT));
}

#[test]
fn g10_terminals_are_bounded_and_charged() {
    let mut guest = Guest::new(Rig::new());
    let [master, slave] = guest.terminal();
    assert_eq!(guest.write(slave, &"\n".repeat(100_000)), Ok(32 << 10));
    for keys in ["\n", "\x04", "long line"] {
        let (keys, mut rounds) = (keys.repeat(10_000), 0..20);
        let is_full = rounds.any(|_| guest.write(master, &keys) == Err(Errno::AGAIN));
        assert_eq!(is_full, !keys.starts_with("long"));
        guest
            .call(IOCTL, &[slave, TCFLSH.into(), TCIFLUSH.into()])
            .unwrap();
    }
    let refusal = (0..4).find_map(|_| guest.open("/dev/ptmx", AT_ONCE).err());
    assert_eq!(refusal, Some(Errno::NOMEM));
    guest.rig.check();
}

#[test]
fn a_forked_session_has_its_own_copy_of_a_terminal() {
    let mut guest = Guest::new(Rig::new());
    let [master, slave] = guest.terminal();
    guest.write(master, "half").unwrap();
    let mut copy = guest.forked();
    copy.write(master, " and half\n").unwrap();
    assert_eq!(copy.reads(slave), ["half and half\n"]);
    assert_eq!(guest.read(slave), Err(Errno::AGAIN));
}
