//! Sockets. The kernel has no code that opens a host's socket, so the addresses here are only bytes in its memory.

use std::net::SocketAddr;

use super::guest::Guest;
use crate::{
    Errno, PathRules, Reply,
    abi::{file::OpenFlags, poll::PollEvents, socket::*},
    calls::table::number::*,
    files::socket::{Family, Name},
    fuzzing::{Rig, small_limits},
};

const HERE: &str = "127.0.0.1:8000";
/// Addresses that are reserved for documentation, and so are no machine's.
const BEYOND: [&str; 3] = ["192.0.2.1:80", "[2001:db8::1]:80", "[::ffff:192.0.2.1]:80"];
const TCP: u32 = SOCK_STREAM;
const UDP: u32 = SOCK_DGRAM;
const NONBLOCK: u32 = OpenFlags::NONBLOCK.bits();

fn family_of(address: &str) -> Family {
    match address.parse() {
        Ok(SocketAddr::V4(_)) => Family::Ipv4,
        Ok(SocketAddr::V6(_)) => Family::Ipv6,
        Err(_) => Family::Local,
    }
}

fn guest_with_memory(memory: u64) -> Guest {
    let mut limits = small_limits();
    limits.memory = memory;
    Guest::new(Rig::with(PathRules::default(), limits))
}

impl Guest {
    fn address(&mut self, address: &str) -> [u64; 2] {
        let name = address
            .parse()
            .map_or(Name::Local(address.into()), Name::Internet);
        let bytes = family_of(address).encode(&name);
        [self.put(bytes.as_slice()), bytes.len() as u64]
    }

    /// A socket of the family that `address` is in.
    fn socket(&mut self, kind: u32, address: &str) -> u64 {
        self.call(SOCKET, &[family_of(address) as u64, kind.into()])
            .unwrap()
    }

    fn call_with_address(&mut self, number: u64, fd: u64, address: &str) -> Result<u64, Errno> {
        let [at, length] = self.address(address);
        self.call(number, &[fd, at, length]).map(|_| fd)
    }

    fn bound(&mut self, kind: u32, address: &str) -> Result<u64, Errno> {
        let fd = self.socket(kind, address);
        self.call_with_address(BIND, fd, address)
    }

    fn listener(&mut self, address: &str) -> u64 {
        let fd = self.bound(TCP, address).unwrap();
        self.call(LISTEN, &[fd]).map(|_| fd).unwrap()
    }

    fn connected(&mut self, kind: u32, address: &str) -> Result<u64, Errno> {
        let fd = self.socket(kind, address);
        let connected = self.call_with_address(CONNECT, fd, address);
        connected.inspect_err(|_| self.close(fd))
    }

    /// The caller's and the server's side of a new TCP connection, which never wait.
    pub fn connection(&mut self) -> [u64; 2] {
        let (listener, client) = (self.listener(HERE), self.socket(TCP | NONBLOCK, HERE));
        assert_eq!(
            self.call_with_address(CONNECT, client, HERE),
            Err(Errno::INPROGRESS)
        );
        let server = self
            .call(ACCEPT4, &[listener, 0, 0, NONBLOCK.into()])
            .unwrap();
        self.close(listener);
        [client, server]
    }

    fn send_to(&mut self, fd: u64, text: &str, address: &str) -> Result<u64, Errno> {
        let ([at, length], bytes) = (self.address(address), self.put(text));
        self.call(SENDTO, &[fd, bytes, text.len() as u64, 0, at, length])
    }

    /// What `getsockname` or `getpeername` gives.
    fn name(&mut self, number: u64, fd: u64) -> SocketAddr {
        let (at, length) = (self.room(SOCKADDR_MAX), self.put(&(SOCKADDR_MAX as u32)));
        self.call(number, &[fd, at, length]).unwrap();
        let family = Family::from_number(self.get::<u16>(at).into()).unwrap();
        match family.decode(&self.memory[at as usize..][..self.get::<u32>(length) as usize]) {
            Ok(Name::Internet(address)) => address,
            _ => panic!("it is not an internet address"),
        }
    }

    fn turn_on(&mut self, fd: u64, level: u32, name: u32) {
        let on = self.put(&1_u32);
        self.call(SETSOCKOPT, &[fd, level.into(), name.into(), on, 4])
            .unwrap();
    }

    fn memory_used(&self) -> u64 {
        self.rig.kernel.services.memory.used()
    }
}

#[test]
fn a_listener_is_reached_by_the_addresses_that_it_covers() {
    for (bound, reached, refused) in [
        (
            "127.0.0.1:80",
            &["127.0.0.1:80", "0.0.0.0:80", "[::ffff:127.0.0.1]:80"][..],
            &["127.0.0.2:80", "[::1]:80"][..],
        ),
        (
            "0.0.0.0:80",
            &["127.0.0.1:80", "127.9.9.9:80"],
            &["[::1]:80", "127.0.0.1:81"],
        ),
        ("[::1]:80", &["[::1]:80", "[::]:80"], &["127.0.0.1:80"]),
        ("[::]:80", &["[::1]:80", "127.0.0.1:80"], &["[::1]:0"]),
    ] {
        let mut guest = Guest::new(Rig::new());
        let listener = guest.listener(bound);
        for address in reached {
            let (client, server) = (
                guest.connected(TCP, address).unwrap(),
                guest.call(ACCEPT, &[listener]).unwrap(),
            );
            assert_eq!(
                guest.name(GETSOCKNAME, client),
                guest.name(GETPEERNAME, server)
            );
            assert_eq!(
                guest.name(GETPEERNAME, client),
                guest.name(GETSOCKNAME, server)
            );
            assert!(guest.name(GETSOCKNAME, client).ip().is_loopback());
            guest.write(client, address).unwrap();
            assert_eq!(guest.read(server).unwrap(), *address);
        }
        for address in refused {
            assert_eq!(
                guest.connected(TCP, address),
                Err(Errno::CONNREFUSED),
                "{address}"
            );
        }
        assert!(guest.report().violations.is_empty());
        guest.rig.check();
    }
}

#[test]
fn a_port_has_one_holder_until_that_is_closed() {
    let mut guest = Guest::new(Rig::new());
    let listener = guest.listener(HERE);
    for taken in [HERE, "0.0.0.0:8000", "[::]:8000"] {
        assert_eq!(guest.bound(TCP, taken), Err(Errno::ADDRINUSE), "{taken}");
    }
    guest.bound(UDP, HERE).unwrap();
    guest.bound(TCP, "127.0.0.2:8000").unwrap();
    let only_ipv6 = guest.socket(TCP, "[::]:8000");
    guest.turn_on(only_ipv6, IPPROTO_IPV6, IPV6_V6ONLY);
    guest
        .call_with_address(BIND, only_ipv6, "[::]:8000")
        .unwrap();
    guest.close(listener);
    assert_eq!(guest.connected(TCP, HERE), Err(Errno::CONNREFUSED));

    let [first, second] = [(); 2].map(|()| {
        let fd = guest.socket(TCP, HERE);
        guest.turn_on(fd, SOL_SOCKET, SO_REUSEADDR);
        guest.call_with_address(BIND, fd, HERE).unwrap()
    });
    assert_eq!(
        [first, second].map(|fd| guest.call(LISTEN, &[fd])),
        [Ok(0), Err(Errno::ADDRINUSE)]
    );
    let [first, second] = [(); 2].map(|()| {
        let fd = guest.bound(TCP, "127.0.0.1:0").unwrap();
        guest.name(GETSOCKNAME, fd).port()
    });
    assert!(first != second && first.min(second) >= 32768);
}

#[test]
fn g8_g9_a_destination_beyond_the_loopback_is_a_violation() {
    let mut guest = Guest::new(Rig::new());
    // A listener on every interface must not make these addresses the session's own.
    guest.listener("[::]:80");
    for address in BEYOND {
        let host = address.parse::<SocketAddr>().unwrap().ip().to_canonical();
        let sentence = |verb| {
            [format!(
                "The block tried to {verb} {host} port 80, but the sandbox has no network beyond its own loopback."
            )]
        };
        for kind in [TCP, TCP | NONBLOCK] {
            assert_eq!(guest.connected(kind, address), Err(Errno::NETUNREACH));
            assert_eq!(guest.report().violations, sentence("connect to"));
        }
        for kind in [TCP, UDP] {
            let fd = guest.socket(kind, address);
            assert_eq!(guest.send_to(fd, "x", address), Err(Errno::NETUNREACH));
            assert_eq!(guest.report().violations, sentence("send to"));
        }

        assert_eq!(guest.bound(TCP, address), Err(Errno::ADDRNOTAVAIL));
        let fd = guest.connected(UDP, address).unwrap();
        assert!(guest.name(GETSOCKNAME, fd).ip().is_loopback());
        assert!(guest.report().violations.is_empty());
        assert_eq!(guest.write(fd, "x"), Err(Errno::NETUNREACH));
        assert_eq!(guest.report().violations, sentence("send to"));
    }
}

#[test]
fn g8_sessions_do_not_share_a_loopback() {
    let [mut first, mut second] = [(); 2].map(|()| Guest::new(Rig::new()));
    first.listener(HERE);
    assert_eq!(second.connected(TCP, HERE), Err(Errno::CONNREFUSED));
    second.listener(HERE);
}

#[test]
fn a_connection_ends_as_on_linux() {
    let mut guest = Guest::new(Rig::new());
    let [client, server] = guest.connection();
    guest.write(client, "last").unwrap();
    guest.call(SHUTDOWN, &[client, SHUT_WR.into()]).unwrap();
    assert_eq!(
        guest.events(server),
        PollEvents::IN | PollEvents::OUT | PollEvents::RDHUP
    );
    assert_eq!(
        [guest.read(server), guest.read(server)],
        [Ok("last".into()), Ok(String::new())]
    );
    guest.write(server, "answer").unwrap();
    assert_eq!(
        [guest.read(client), guest.read(client)],
        [Ok("answer".into()), Err(Errno::AGAIN)]
    );

    guest.close(client);
    let (byte, quietly) = (guest.put("x"), MessageFlags::NOSIGNAL.bits().into());
    assert_eq!(
        [(); 2].map(|()| guest.call(SENDTO, &[server, byte, 1, quietly])),
        [Ok(1), Err(Errno::PIPE)]
    );
    guest.close(server);

    let [client, server] = guest.connection();
    guest.write(client, "never read").unwrap();
    guest.close(server);
    assert_eq!(
        [guest.read(client), guest.read(client)],
        [Err(Errno::CONNRESET), Ok(String::new())]
    );
}

#[test]
fn waiting_calls_are_woken_and_a_closed_listener_resets_its_callers() {
    let mut guest = Guest::new(Rig::new());
    let listener = guest.listener(HERE);
    assert_eq!(guest.attempt(ACCEPT, &[listener]), Reply::Wait(None));
    let epoch = guest.rig.kernel.epoch();
    let client = guest.connected(TCP, HERE).unwrap();
    assert_ne!(guest.rig.kernel.epoch(), epoch);
    assert_eq!(guest.events(listener), PollEvents::IN);
    guest.close(listener);
    assert_eq!(guest.read(client), Err(Errno::CONNRESET));
}

#[test]
fn g10_what_waits_in_a_connection_is_bounded_and_charged() {
    for (memory, held, errno) in [
        (64 << 20, 4 << 20, Errno::AGAIN),
        (1 << 20, 512 << 10, Errno::NOMEM),
    ] {
        let mut guest = guest_with_memory(memory);
        let ([client, server], buffer) = (guest.connection(), guest.room(64 << 10));
        let (idle, mut sent) = (guest.memory_used(), 0);
        let refusal = loop {
            match guest.call(WRITE, &[client, buffer, 64 << 10]) {
                Ok(count) => sent += count,
                Err(errno) => break errno,
            }
        };
        assert_eq!(
            (sent, refusal, guest.memory_used() - idle),
            (held, errno, held)
        );
        while let Ok(count) = guest.call(READ, &[server, buffer, 64 << 10]) {
            sent -= count;
        }
        assert_eq!((sent, guest.memory_used()), (0, idle));
    }
}

#[test]
fn g10_callers_that_nobody_accepts_are_bounded_and_charged() {
    let mut guest = guest_with_memory(64 << 20);
    guest.listener(HERE);
    let idle = guest.memory_used();
    for _ in 0..SOMAXCONN {
        let client = guest.connected(TCP, HERE).unwrap();
        guest.close(client);
    }
    assert_eq!(guest.memory_used() - idle, (SOMAXCONN as u64) << 10);
    let (client, [at, length]) = (guest.socket(TCP, HERE), guest.address(HERE));
    assert_eq!(
        guest.attempt(CONNECT, &[client, at, length]),
        Reply::Wait(None)
    );
    guest.rig.check();
}

#[test]
fn g10_udp_drops_what_its_receiver_has_no_room_for() {
    let mut guest = guest_with_memory(64 << 20);
    let (receiver, sender) = (
        guest.bound(UDP | NONBLOCK, HERE).unwrap(),
        guest.connected(UDP, HERE).unwrap(),
    );
    let idle = guest.memory_used();
    for _ in 0..5000 {
        assert_eq!(guest.write(sender, ""), Ok(0));
    }
    assert_eq!(guest.memory_used() - idle, 1 << 20);
    let received = std::iter::from_fn(|| guest.call(READ, &[receiver, 0, 0]).ok()).count();
    assert_eq!((received, guest.memory_used()), (4096, idle));
    assert_eq!(
        guest.write(sender, &"x".repeat(65_508)),
        Err(Errno::MSGSIZE)
    );
}

#[test]
fn a_local_socket_is_found_by_its_file_under_any_spelling() {
    let mut guest = Guest::new(Rig::new());
    let first = guest.listener("socket");
    guest.make_link("/tmp/link", "/workspace/socket").unwrap();
    for spelling in ["./socket", "/mnt/data/socket", "/tmp/link"] {
        guest.connected(TCP, spelling).unwrap();
    }
    assert_eq!(guest.bound(TCP, "socket"), Err(Errno::ADDRINUSE));
    guest.unlink("socket").unwrap();
    assert_eq!(guest.connected(TCP, "socket"), Err(Errno::NOENT));
    let second = guest.listener("socket");
    guest.close(second);
    assert_eq!(guest.connected(TCP, "socket"), Err(Errno::CONNREFUSED));
    assert_eq!(guest.events(first), PollEvents::IN);
    assert!(guest.report().violations.is_empty());
}

#[test]
fn a_forked_session_has_its_own_copy_of_each_socket() {
    let mut guest = Guest::new(Rig::new());
    let [client, server] = guest.connection();
    let (listener, receiver) = (guest.listener("[::1]:1"), guest.bound(UDP, HERE).unwrap());
    guest.write(client, "stream").unwrap();
    guest.send_to(receiver, "datagram", HERE).unwrap();
    let mut copy = guest.forked();
    for guest in [&mut copy, &mut guest] {
        assert_eq!(guest.events(listener), PollEvents::empty());
        guest.connected(TCP, "[::1]:1").unwrap();
        assert_eq!(
            [guest.read(server), guest.read(server)],
            [Ok("stream".into()), Err(Errno::AGAIN)]
        );
        assert_eq!(guest.read(receiver).unwrap(), "datagram");
    }
    copy.rig.check();
}
