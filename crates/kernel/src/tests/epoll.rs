//! `epoll` and `eventfd`.

use super::guest::Guest;
use crate::{
    Errno, Reply,
    abi::{file::OpenFlags, poll::*},
    calls::table::number::*,
    fuzzing::Rig,
};

const IN: u32 = PollEvents::IN.bits() as u32;

impl Guest {
    fn watch(&mut self, set: u64, operation: u32, fd: u64, events: u32) -> Result<u64, Errno> {
        let event = self.put(&EpollEvent {
            events,
            padding: 0,
            data: fd,
        });
        self.call(EPOLL_CTL, &[set, operation.into(), fd, event])
    }

    fn set_of(&mut self, fds: &[u64], events: u32) -> u64 {
        let set = self.call(EPOLL_CREATE1, &[]).unwrap();
        for &fd in fds {
            self.watch(set, EPOLL_CTL_ADD, fd, events).unwrap();
        }
        set
    }

    /// The descriptors that a wait for at most `most` events reports at once.
    fn reported(&mut self, set: u64, most: u64) -> Vec<u64> {
        const SIZE: u64 = size_of::<EpollEvent>() as u64;
        let list = self.room((most * SIZE) as usize);
        let count = self.call(EPOLL_PWAIT, &[set, list, most]).unwrap();
        (0..count)
            .map(|index| self.get::<EpollEvent>(list + index * SIZE).data)
            .collect()
    }

    fn counter(&mut self, count: u64, flags: u32) -> u64 {
        self.call(
            EVENTFD2,
            &[count, (flags | OpenFlags::NONBLOCK.bits()).into()],
        )
        .unwrap()
    }
}

#[test]
fn levels_edges_and_single_shots_are_told_apart() {
    let mut guest = Guest::new(Rig::new());
    let pipe = guest.room(8);
    guest.call(PIPE2, &[pipe]).unwrap();
    let [reader, writer] = guest.get::<[u32; 2]>(pipe).map(u64::from);
    for [from, to] in [[writer, reader], guest.connection()] {
        let sets = [0, EPOLLET, EPOLLONESHOT].map(|mode| guest.set_of(&[to], IN | mode));
        let counts = |guest: &mut Guest| sets.map(|set| guest.reported(set, 4).len());
        assert_eq!(counts(&mut guest), [0, 0, 0]);
        guest.write(from, "a").unwrap();
        assert_eq!(
            [counts(&mut guest), counts(&mut guest)],
            [[1, 1, 1], [1, 0, 0]]
        );
        // Nobody looks while it is empty, and the edge must not be lost.
        guest.read(to).unwrap();
        guest.write(from, "b").unwrap();
        assert_eq!(counts(&mut guest), [1, 1, 0]);
        guest.watch(sets[2], EPOLL_CTL_MOD, to, IN).unwrap();
        assert_eq!(counts(&mut guest), [1, 0, 1]);
        guest.close(to);
        assert_eq!(counts(&mut guest), [0, 0, 0]);
    }
    guest.rig.check();
}

#[test]
fn a_short_list_of_events_starves_no_file() {
    let mut guest = Guest::new(Rig::new());
    let counters = [(); 3].map(|()| guest.counter(1, 0));
    let set = guest.set_of(&counters, IN);
    assert_eq!(
        [(); 3].map(|()| guest.reported(set, 2)).concat(),
        [counters, counters].concat()
    );
}

#[test]
fn g10_sets_nest_one_deep_and_never_in_a_circle() {
    let mut guest = Guest::new(Rig::new());
    let counter = guest.counter(0, 0);
    let inner = guest.set_of(&[counter], IN);
    let (outer, other) = (guest.set_of(&[inner], IN), guest.set_of(&[], IN));
    let file = guest.open("/etc/passwd", OpenFlags::empty()).unwrap();
    for (set, fd, errno) in [
        (inner, inner, Errno::INVAL),
        (inner, outer, Errno::LOOP),
        (inner, other, Errno::LOOP),
        (other, outer, Errno::LOOP),
        (inner, counter, Errno::EXIST),
        (inner, file, Errno::PERM),
    ] {
        assert_eq!(guest.watch(set, EPOLL_CTL_ADD, fd, IN), Err(errno));
    }
    let list = guest.room(size_of::<EpollEvent>());
    assert_eq!(
        guest.attempt(EPOLL_PWAIT, &[outer, list, 1, u64::MAX]),
        Reply::Wait(None)
    );
    guest.write(counter, "\x01\0\0\0\0\0\0\0").unwrap();
    assert_eq!(guest.reported(outer, 1), [inner]);
}

#[test]
fn a_forked_session_watches_its_own_files() {
    let mut guest = Guest::new(Rig::new());
    let counter = guest.counter(2, EFD_SEMAPHORE);
    let set = guest.set_of(&[counter], IN);
    let mut copy = guest.forked();
    let one = || Ok("\x01\0\0\0\0\0\0\0".to_owned());
    assert_eq!(
        [(); 3].map(|()| copy.read(counter)),
        [one(), one(), Err(Errno::AGAIN)]
    );
    assert_eq!(
        [copy.reported(set, 1), guest.reported(set, 1)],
        [vec![], vec![counter]]
    );
}
