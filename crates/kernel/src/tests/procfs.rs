//! `/proc`.

use std::time::Duration;

use super::guest::{CREATE, Guest};
use crate::{
    Errno, Reply, Status, Tid,
    abi::{file::OpenFlags, signal},
    calls::table::number::*,
    fuzzing::Rig,
};

/// The field of a process's `stat` that proc_pid_stat(5) gives this number.
fn field(guest: &mut Guest, pid: Tid, number: usize) -> String {
    let text = guest.read_file(&format!("/proc/{pid}/stat")).unwrap();
    let fields: Vec<_> = text.split_whitespace().collect();
    assert_eq!(fields.len(), 52);
    fields[number - 1].into()
}

#[test]
fn the_machine_is_the_sessions_own() {
    let mut guest = Guest::new(Rig::new());
    let top = [
        "100", "cpuinfo", "loadavg", "meminfo", "self", "stat", "sys", "uptime", "version",
    ];
    assert_eq!(guest.list("/proc").unwrap(), top);
    assert!(guest.list("/").unwrap().contains(&"proc".into()));
    assert_eq!(
        guest.list("/proc/sys/kernel").unwrap(),
        ["hostname", "osrelease", "ostype", "pid_max"]
    );
    assert_eq!(
        guest.read_file("/proc/sys/kernel/hostname").unwrap(),
        "fumehood\n"
    );
    assert_eq!(
        guest.read_file("/proc/loadavg").unwrap(),
        "0.00 0.00 0.00 1/1 100\n"
    );
    assert_eq!(
        guest
            .read_file("/proc/cpuinfo")
            .unwrap()
            .matches("processor")
            .count(),
        1
    );
    assert!(
        guest
            .read_file("/proc/meminfo")
            .unwrap()
            .starts_with("MemTotal:           1024 kB\n")
    );
    guest.rig.kernel.charge(100, Duration::from_millis(250));
    assert!(
        guest
            .read_file("/proc/stat")
            .unwrap()
            .starts_with("cpu  25 0 0 ")
    );
    for missing in [
        "1",
        "0100",
        "+100",
        "sy",
        "sys/k",
        "self/environ",
        "self/task/101",
        "self/task/100/task",
    ] {
        assert_eq!(
            guest.stat(&format!("/proc/{missing}")).err(),
            Some(Errno::NOENT),
            "{missing}"
        );
    }
    assert!(guest.report().violations.is_empty());
}

#[test]
fn a_file_that_is_rewound_tells_the_present() {
    let mut guest = Guest::new(Rig::new());
    let fd = guest.open("/proc/meminfo", OpenFlags::empty()).unwrap();
    assert!(
        guest
            .read(fd)
            .unwrap()
            .contains("MemFree:            1024 kB")
    );
    assert_eq!(guest.read(fd).unwrap(), "");
    assert!(guest.rig.kernel.services.memory.take(512 << 10));
    guest.call(LSEEK, &[fd, 0, 0]).unwrap();
    assert!(
        guest
            .read(fd)
            .unwrap()
            .contains("MemFree:             511 kB")
    );
}

#[test]
fn a_process_is_described_from_its_start_until_it_is_collected() {
    let mut guest = Guest::new(Rig::new());
    let (parent, child) = (guest.tid, guest.call(FORK, &[]).unwrap() as Tid);
    let words = [guest.put("/bin/script"), guest.put("two words"), 0];
    let arguments = guest.put(&words);
    guest.tid = child;
    assert_eq!(guest.attempt(EXECVE, &[words[0], arguments]), Reply::Gone);
    assert_eq!(guest.read_link("/proc/self").unwrap(), "101");
    assert_eq!(field(&mut guest, child, 3), "R");
    let hour = guest.put(&[3600_u64, 0]);
    assert!(matches!(guest.attempt(NANOSLEEP, &[hour]), Reply::Wait(_)));
    guest.tid = parent;
    guest.rig.kernel.charge(child, Duration::from_secs(2));
    guest.rig.kernel.set_resident(child, 8 << 20);

    assert_eq!(
        guest.read_file("/proc/101/cmdline").unwrap(),
        "/bin/tool\0-x\0/bin/script\0two words\0"
    );
    assert_eq!(
        guest.read_file("/proc/101/task/101/comm").unwrap(),
        "script\n"
    );
    assert_eq!(guest.read_link("/proc/101/exe").unwrap(), "/bin/tool");
    assert_eq!(guest.read_link("/proc/101/cwd").unwrap(), "/workspace");
    assert_eq!(guest.stat("/proc/101").unwrap().user, 1000);
    let fields = [1, 2, 3, 4, 14, 20, 24].map(|number| field(&mut guest, child, number));
    assert_eq!(fields, ["101", "(script)", "S", "100", "200", "1", "2048"]);
    let status = guest.read_file("/proc/101/status").unwrap();
    assert!(
        status.contains("\nPPid:\t100\n") && status.contains("\nVmRSS:\t    8192 kB\n"),
        "{status}"
    );

    guest.rig.kernel.signal(child, signal::STOP);
    assert_eq!(field(&mut guest, child, 3), "T");
    let kept = guest.open("/proc/101/stat", OpenFlags::empty()).unwrap();
    guest.rig.kernel.end(child, Status::Exited(0));
    assert_eq!(field(&mut guest, child, 3), "Z");
    assert_eq!(guest.read_file("/proc/101/cmdline").unwrap(), "");
    guest.call(WAIT4, &[child.into()]).unwrap();
    assert_eq!(guest.read(kept), Err(Errno::SRCH));
    assert_eq!(guest.stat("/proc/101").err(), Some(Errno::NOENT));
}

#[test]
fn its_links_lead_within_the_sandbox_and_nothing_in_it_can_be_changed() {
    let mut guest = Guest::new(Rig::new());
    guest.write_file("a", "text").unwrap();
    guest.open("a", OpenFlags::empty()).unwrap();
    for path in [
        "/proc/self/fd/3",
        "/proc/100/cwd/a",
        "/proc/self/root/../workspace/a",
    ] {
        assert_eq!(guest.read_file(path).unwrap(), "text");
    }
    assert_eq!(
        guest.list("/proc/self/fd").unwrap(),
        ["0", "1", "2", "3", "4"]
    );
    for path in [
        "/proc/new",
        "/proc/uptime",
        "/proc/self/comm",
        "/proc/self/new",
    ] {
        assert_eq!(guest.open(path, CREATE), Err(Errno::ACCES), "{path}");
    }
    assert_eq!(guest.unlink("/proc/self/stat"), Err(Errno::ACCES));
    assert_eq!(guest.make_directory("/proc/7"), Err(Errno::ACCES));
    guest.rig.check();
}
