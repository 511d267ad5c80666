use fumehood::{ApproveAll, SessionOptions, Status};

use super::{Servers, secrets::VALUE};
use crate::{
    backends::daemon::docker_backend,
    support::{Rig, assert_has},
    wasm::{Sandbox, assert_prints},
};

#[tokio::test]
async fn g8_g18_a_container_reaches_the_list_and_nothing_else() {
    let Some(backend) = docker_backend("") else {
        return;
    };
    for is_stateful in [false, true] {
        let (servers, rig) = (Servers::start(), Rig::new());
        let network = servers
            .whole_network()
            .allow(servers.fill("GET *.api.test:TLS").parse().unwrap());
        let builder = rig
            .real_builder(ApproveAll)
            .named_backend("docker", backend.clone());
        let dispatcher = builder
            .network(network.secret("KEY", servers.fill("api.test:TLS"), VALUE))
            .build()
            .unwrap();
        let mut sandbox = Sandbox {
            session: dispatcher
                .session_with(SessionOptions::new().stateful(is_stateful))
                .unwrap(),
            rig,
        };
        let outcome = servers.run(&mut sandbox, "
            import http.client
            print(get('https://api.test:TLS/echo', Authorization=os.environ['KEY'])[:19], len(get('https://api.test:TLS/large')))
            print(get('https://eu.api.test:TLS/echo'), get('https://eu.api.test:TLS/echo', b'x'), get('http://api.test:WEB/echo', b'x'))
            direct = http.client.HTTPSConnection('api.test:TLS')
            direct.request('GET', '/echo')
            print(direct.getresponse().read(), get('http://127.0.0.1:WEB/echo'))
            ").await;
        assert_prints(
            &outcome,
            "GET fumehood-secret 10485760\nGET none 0 403 POST none 1\nb'GET none 0' GET none 0\n",
        );
        assert_has(servers.requests(), VALUE);
        let outcome = servers
            .run(
                &mut sandbox,
                "print(socket.create_connection('api.test:RAW'.split(':')).recv(9))",
            )
            .await;
        assert_prints(&outcome, "b'ready'\n");
        assert_eq!(sandbox.rig.records("connection_result").len(), 8);
        let outcome = servers
            .run(&mut sandbox, "get('https://other.test:TLS/echo')")
            .await;
        assert_eq!(outcome.status, Status::Violation);
        assert!(!servers.lookups.lock().contains(&"other.test".into()));
    }
}
