use std::time::Duration;

use fumehood::{Allowance, CancellationToken, RunOptions, Status};

use super::{GET, Servers, sandbox};
use crate::{
    support::{assert_has, python},
    wasm::assert_prints,
};

#[tokio::test]
async fn g10_connections_requests_and_bytes_are_bounded_for_a_block_and_a_session() {
    let servers = Servers::start();
    type Change = fn(&mut Allowance);
    let cases: [(Change, &str, &str); 4] = [
        (|it| it.connections = Some(1), "echo'", "1 connections"),
        (|it| it.requests = Some(1), "echo'", "1 requests"),
        (
            |it| it.sent = Some(150_000),
            "echo', bytes(100_000)",
            "150000 bytes sent",
        ),
        (
            |it| it.received = Some(15 << 20),
            "large'",
            "15728640 bytes received",
        ),
    ];
    for (change, rest, limit) in cases {
        let once =
            format!("assert get('http://api.test:WEB/{rest})[:3] in ('GET', 'POS', 'xxx')\n");
        for whose in ["block", "session"] {
            let mut network = servers.whole_network();
            change(if whose == "block" {
                &mut network.block
            } else {
                &mut network.session
            });
            let mut sandbox = sandbox(network);
            assert_prints(&servers.run(&mut sandbox, &once).await, "");
            sandbox.session = sandbox.session.fork().await.unwrap();
            let outcome = servers
                .run(&mut sandbox, &format!("{once}print(1)\n{once}"))
                .await;
            assert_eq!(
                (outcome.exit_code, &*outcome.stdout),
                (Some(1), if whose == "block" { "1\n" } else { "" })
            );
            assert_has(
                outcome.output,
                &format!("The {whose} reached its limit of {limit}"),
            );
        }
    }
}

#[tokio::test]
async fn g10_a_stalled_server_or_resolver_delays_no_timeout_or_cancellation() {
    let servers = Servers::start();
    let block = || python(GET.to_owned() + &servers.fill("get('https://api.test:TLS/stall')"));
    let (_held, never) = std::sync::mpsc::channel::<()>();
    let never = parking_lot::Mutex::new(never);
    let stuck = servers.whole_network().resolver(move |_| {
        never
            .lock()
            .recv()
            .map(|()| Vec::new())
            .map_err(std::io::Error::other)
    });
    for network in [stuck, servers.whole_network()] {
        let mut sandbox = sandbox(network);
        let mut limits = sandbox.session.limits().clone();
        limits.timeout = Duration::from_secs(1);
        let outcome = sandbox
            .session
            .run_with(block(), &RunOptions::new().limits(limits))
            .await;
        assert_eq!(outcome.unwrap().status, Status::Timeout);
        assert_eq!(
            sandbox.rig.records("connection").len(),
            sandbox.rig.records("connection_result").len()
        );
    }
    let (mut sandbox, cancel, before) = (
        sandbox(servers.whole_network()),
        CancellationToken::new(),
        servers.requests(),
    );
    let options = RunOptions::new().cancel(cancel.clone());
    let (outcome, ()) = tokio::join!(sandbox.session.run_with(block(), &options), async {
        while servers.requests() == before {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        cancel.cancel();
    });
    assert_eq!(outcome.unwrap().status, Status::Cancelled);
    assert_eq!(sandbox.rig.records("request_result").len(), 1);
}
