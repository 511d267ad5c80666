use std::{
    fs,
    net::IpAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use fumehood::{AlertKind, ApproveAll, Config, Network, RunOptions, SessionOptions, Status};
use rcgen::{BasicConstraints, IsCa, date_time_ymd};

use super::{Servers, sandbox};
use crate::{
    support::{Rig, assert_has, python},
    wasm::assert_prints,
};

#[tokio::test]
async fn g8_the_list_is_shown_and_each_connection_and_request_is_recorded() {
    let servers = Servers::start();
    let mut sandbox = sandbox(servers.network(&["*.api.test:TLS", "127.0.0.1:TLS"]));
    let prompt = sandbox
        .session
        .preview(&python(""), &RunOptions::new())
        .unwrap()
        .prompt();
    assert_has(
        prompt,
        &servers.fill("It can reach the network at: *.api.test:TLS; 127.0.0.1:TLS."),
    );
    assert_has(sandbox.session.describe().await.unwrap(), "*.api.test");
    let outcome = servers
        .run(
            &mut sandbox,
            "print(get('https://eu.api.test:TLS/echo?' + 'tok' 'en', b'bo' b'dy'))",
        )
        .await;
    assert_prints(&outcome, "POST none 4\n");
    let (rig, log) = (&sandbox.rig, fs::read_to_string(sandbox.rig.log()).unwrap());
    assert_eq!(rig.recorded("connection", "host"), ["eu.api.test"]);
    assert_eq!(
        rig.recorded("connection_result", "address"),
        [servers.fill("127.0.0.1:TLS")]
    );
    assert_eq!(
        rig.recorded("request", "url"),
        [servers.fill("https://eu.api.test:TLS/echo")]
    );
    assert_has(&log, r#""status":200,"sent":4,"received":11"#);
    assert!(!log.contains("token") && !log.contains("body"));
}

#[tokio::test]
async fn g8_g9_what_is_not_listed_is_a_violation_and_is_never_looked_up() {
    let servers = Servers::start();
    for code in [
        "get('https://other.test:TLS/echo')",
        "get('https://a.api.test:TLS/echo')",
        "get('http://api.test:WEB/echo')",
        "get('https://api.test:TLS/redirect?to=https://other.test:TLS/echo')",
        "get('https://api.test:TLS/echo', Host='other.test')",
        "get('https://localhost:TLS/echo')",
        "ssl.create_default_context().wrap_socket(socket.create_connection('api.test:TLS'.split(':')), server_hostname='other.test')",
        "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('api.test', int(':TLS'[1:])))",
    ] {
        let mut sandbox = sandbox(servers.network(&["api.test:TLS", "127.0.0.1:TLS"]));
        let outcome = servers.run(&mut sandbox, code).await;
        assert_eq!(
            outcome.status,
            Status::Violation,
            "{code}: {}",
            outcome.output
        );
        assert_eq!(sandbox.rig.alerts(), [AlertKind::Violation]);
        assert!(sandbox.session.halt().is_some());
    }
    assert!(servers.lookups.lock().iter().all(|it| it == "api.test"));
    assert!(!servers.requests().contains("GET /echo"));
}

#[tokio::test]
async fn g8_only_a_listed_port_of_the_loopback_is_the_hosts() {
    let servers = Servers::start();
    let outcome = servers.run(&mut sandbox(servers.network(&["127.0.0.1:TLS", "localhost:TLS", "localhost:WEB"])), "
        print(get('https://localhost:TLS/echo'), get('http://127.0.0.1:WEB/echo'), get('http://localhost:WEB/echo'))
        ").await;
    assert_prints(
        &outcome,
        "GET none 0 ConnectionRefusedError ConnectionRefusedError\n",
    );
    assert_has(outcome.output, "has not listed 127.0.0.1");
}

#[tokio::test]
async fn g8_a_name_that_comes_to_lead_to_an_unlisted_private_address_is_refused() {
    let (servers, count) = (Servers::start(), AtomicUsize::new(0));
    let answers = [
        "::ffff:127.0.0.1",
        "127.0.0.2",
        "::ffff:127.0.0.2",
        "::1",
        "0.0.0.0",
    ];
    let rebinding = move |_: &str| {
        Ok(vec![
            answers[count.fetch_add(1, Relaxed)]
                .parse::<IpAddr>()
                .unwrap(),
        ])
    };
    let mut sandbox = sandbox(servers.whole_network().resolver(rebinding));
    let outcome = servers
        .run(
            &mut sandbox,
            "for _ in range(5): print(get('http://api.test:WEB/echo'))",
        )
        .await;
    assert_prints(
        &outcome,
        &format!("GET none 0\n{}", "PermissionError\n".repeat(4)),
    );
    assert_has(
        outcome.output,
        "leads to a loopback, private or link-local address",
    );
    assert_eq!(
        (sandbox.rig.alerts(), servers.requests().lines().count()),
        (vec![AlertKind::Denial], 1)
    );
}

#[tokio::test]
async fn g8_a_rule_limits_methods_and_paths_also_along_a_redirect() {
    let servers = Servers::start();
    let rules = [
        "GET api.test:WEB/v1",
        "GET api.test:WEB/redirect",
        "HEAD 127.0.0.1:WEB/none",
    ];
    let outcome = servers.run(&mut sandbox(servers.network(&rules)), "
        url = 'http://api.test:WEB'
        print(get(f'{url}/v1/echo'), get(f'{url}/v1/echo', b'x'), get(f'{url}/echo'), get(f'{url}/v1/../echo'))
        print(get(f'{url}/redirect?to=/echo'), get(f'{url}/v1/echo', **{'X-HTTP-Method-Override': 'POST'}))
        hidden = b'POST /echo HTTP/1.1\\r\\n\\r\\n'
        for text in (b'\\r\\n' + hidden, b'GET /v1/a HTTP/1.1\\r\\nContent-Length: 23\\r\\n\\r\\n' + hidden, b'\\0' + hidden):
            line = socket.create_connection('api.test:WEB'.split(':'))
            line.send(text)
            print(line.recv(12))
        ").await;
    assert_prints(
        &outcome,
        "GET none 0 403 403 403\n403 403\nb'HTTP/1.1 403'\nb'HTTP/1.1 403'\nb'HTTP/1.1 400'\n",
    );
    assert_has(outcome.output, "and not `POST /v1/echo`");
    assert_eq!(servers.requests().lines().count(), 2);
}

#[tokio::test]
async fn g8_the_host_verifies_certificates_whatever_a_block_asks() {
    let code = "ssl._create_default_https_context = ssl._create_unverified_context\nprint(get('https://api.test:TLS/echo'))";
    let own = || IsCa::Ca(BasicConstraints::Unconstrained);
    let past = date_time_ymd(2000, 1, 1);
    for (servers, is_trusted, is_valid) in [
        (Servers::start(), false, false),
        (
            Servers::with_certificate(|it| it.not_after = past),
            true,
            false,
        ),
        (
            Servers::with_certificate(|it| it.subject_alt_names.drain(..2).for_each(drop)),
            true,
            false,
        ),
        (Servers::with_certificate(|it| it.is_ca = own()), true, true),
        (
            Servers::with_certificate(|it| it.is_ca = own()),
            false,
            false,
        ),
        (
            Servers::with_certificate(|it| (it.is_ca, it.not_after) = (own(), past)),
            true,
            false,
        ),
    ] {
        let mut network = servers.whole_network();
        network.certificates.take_if(|_| !is_trusted);
        let outcome = servers.run(&mut sandbox(network), code).await;
        assert_eq!(
            outcome.stdout,
            if is_valid {
                "GET none 0\n"
            } else {
                "SSLCertVerificationError\n"
            },
            "{}",
            outcome.output
        );
        assert_eq!(servers.requests().is_empty(), !is_valid);
    }
}

#[tokio::test]
async fn the_operators_proxy_carries_what_is_listed() {
    let servers = Servers::start();
    let mut network = servers
        .network(&["api.test:TLS", "api.test"])
        .resolver(|_| Err(std::io::ErrorKind::NotFound.into()));
    network.proxy = Some(servers.fill("http://me:pass@127.0.0.1:WEB"));
    let outcome = servers
        .run(
            &mut sandbox(network),
            "print(get('https://api.test:TLS/echo'), get('http://api.test/echo'))",
        )
        .await;
    assert_prints(&outcome, "GET none 0 GET none 0\n");
    for part in [
        "CONNECT api.test:TLS HTTP/1.1",
        "GET http://api.test/echo",
        "Basic bWU6cGFzcw==",
    ] {
        assert_has(servers.requests(), &servers.fill(part));
    }
}

#[test]
fn g8_a_backend_that_cannot_keep_to_the_list_refuses_it() {
    let (rig, network) = (Rig::new(), || {
        Network::new().allow("api.test".parse().unwrap())
    });
    assert_has(
        rig.builder(ApproveAll)
            .network(network())
            .build()
            .unwrap_err(),
        "cannot keep to a list",
    );
    assert_has(
        rig.dispatcher()
            .session_with(SessionOptions::new().network(network()))
            .unwrap_err(),
        "with a firewall",
    );
    let mut refused = vec![(
        "backend = 'local'\nallow_host_execution = true",
        "with a firewall",
    )];
    refused.extend(cfg!(feature = "docker").then_some((
        "backend = 'docker'\n[docker]\nnetwork = 'bridge'",
        "leave out docker.network",
    )));
    for (settings, remedy) in refused {
        let config =
            Config::parse(&format!("{settings}\n[network]\nallow = ['api.test']")).unwrap();
        assert_has(
            config
                .builder(ApproveAll)
                .unwrap()
                .audit_log(rig.log())
                .build()
                .unwrap_err(),
            remedy,
        );
    }
}
