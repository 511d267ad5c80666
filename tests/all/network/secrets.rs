use std::fs;

use fumehood::{ApproveAll, Network, RunOptions};

use super::{Servers, sandbox};
use crate::{
    support::{Rig, assert_has, python},
    wasm::assert_prints,
};

pub const VALUE: &str = "sk-the-real-value";

fn network(servers: &Servers) -> Network {
    let other = servers.fill("other.test:TLS").parse().unwrap();
    servers
        .whole_network()
        .allow(other)
        .secret("KEY", "api.test", VALUE)
}

#[tokio::test]
async fn g18_a_secret_reaches_its_host_and_comes_back_as_the_placeholder() {
    let servers = Servers::start();
    let mut sandbox = sandbox(network(&servers));
    let prompt = sandbox
        .session
        .preview(&python(""), &RunOptions::new())
        .unwrap()
        .prompt();
    assert_has(&prompt, "It can use the secret KEY at api.test.");
    let outcome = servers.run(&mut sandbox, "
        import base64
        key = os.environ['KEY']
        for given in (f'Bearer {key}', 'Basic ' + base64.b64encode(f'me:{key}'.encode()).decode()):
            response = urllib.request.urlopen(urllib.request.Request('https://api.test:TLS/echo', None, {'Authorization': given}))
            print(response.read().decode() == f'GET {given} 0', response.headers['X-Seen'] == given, response.reason)
        print(get('https://api.test:TLS/gzip', Authorization=key), key in get('https://api.test:TLS/requests', Range='bytes=1-'))
        ").await;
    assert_prints(&outcome, "True True OK\nTrue True OK\n502 True\n");
    assert_has(servers.requests(), &format!("Bearer {VALUE}"));
    assert_has(servers.requests(), "Basic bWU6c2stdGhlLXJlYWwtdmFsdWU=");
    assert!(!servers.requests().contains("bytes=1-"));
    let log = fs::read_to_string(sandbox.rig.log()).unwrap();
    assert_has(&log, r#""secrets":["KEY"]"#);
    let described = sandbox.session.describe().await.unwrap();
    assert!(
        !format!(
            "{log}{prompt}{described}{outcome:?}{:?}{:?}",
            sandbox.session,
            network(&servers)
        )
        .contains(VALUE)
    );
}

#[tokio::test]
async fn g18_a_secret_goes_to_no_other_host_nor_in_a_body_or_along_a_redirect() {
    let servers = Servers::start();
    let outcome = servers.run(&mut sandbox(network(&servers)), "
        key = os.environ['KEY']
        get('https://other.test:TLS/echo', Authorization=key)
        get('https://127.0.0.1:TLS/echo', Authorization=key)
        get(f'https://api.test:TLS/echo?{key}', key.encode())
        get('https://other.test:TLS/redirect?to=https://api.test:TLS/a%20b/echo%23end', Authorization=key)
        line = socket.create_connection('api.test:RAW'.split(':'))
        line.send(key.encode() + b'\\r\\n')
        line.recv(99)
        ").await;
    assert_prints(&outcome, "");
    assert_has(outcome.output, "The secret KEY was not sent");
    assert_eq!(
        servers.requests().lines().count(),
        5,
        "{}",
        servers.requests()
    );
    assert!(!servers.requests().contains(VALUE));
}

#[tokio::test]
async fn g18_without_tls_a_secret_goes_only_to_the_hosts_own_loopback() {
    let servers = Servers::start();
    let mut far = servers
        .network(&["api.test"])
        .resolver(|_| Ok(Vec::new()))
        .secret("KEY", "api.test", VALUE);
    far.proxy = Some(servers.fill("http://127.0.0.1:WEB"));
    let near = servers.whole_network().secret("KEY", "127.0.0.1", VALUE);
    for (network, host, is_sent) in [(far, "api.test", false), (near, "127.0.0.1:WEB", true)] {
        let code =
            format!("print(get('http://{host}/echo', Authorization=os.environ['KEY'])[:19])");
        assert_prints(
            &servers.run(&mut sandbox(network), &code).await,
            "GET fumehood-secret\n",
        );
        assert_eq!(servers.requests().contains(VALUE), is_sent);
    }
}

#[test]
fn a_secret_that_cannot_be_used_is_refused_without_its_value() {
    let listed = || Network::new().allow("api.test".parse().unwrap());
    let mut unset = listed();
    unset
        .secrets
        .insert("FUMEHOOD_TEST_UNSET".into(), "api.test".into());
    for (network, why) in [
        (unset, "no such variable"),
        (
            listed().secret("KEY", VALUE, VALUE),
            "among the allowed destinations",
        ),
        (
            listed().secret("KEY", "api.test:8443", VALUE),
            "among the allowed destinations",
        ),
        (
            listed().secret("KEY", "api.test", format!("{VALUE}\r")),
            "line ending",
        ),
    ] {
        let error = Rig::new()
            .real_builder(ApproveAll)
            .network(network)
            .build()
            .unwrap_err()
            .to_string();
        assert!(error.contains(why) && !error.contains(VALUE), "{error}");
    }
}
