//! Whatever bytes a guest sends, a request that the gateway would pass on is within the operator's rule.

#![no_main]

use std::sync::{Arc, LazyLock};

use fumehood_network::{Destination, Host, Network, Policy, admitted_heads};

static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    let network = Network::new().allow("GET a.example/v1".parse().unwrap());
    Policy::new(network).unwrap().unwrap()
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let to = Destination {
        host: Host::Name("a.example".into()),
        port: 80,
    };
    // The gateway's own parser is reached only past a request's first line, so some inputs get a start.
    let starts: [&[u8]; 3] = [b"", b"GET /v1/", b"GET /v1 HTTP/1.1\r\nHost: "];
    for start in starts {
        let bytes = [start, input, b" HTTP/1.1\r\n\r\n"].concat();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .build()
            .unwrap();
        for head in runtime.block_on(admitted_heads(&POLICY, &to, bytes)) {
            let url = url::Url::parse(&format!("http://a.example{}", head.uri)).unwrap();
            assert!(head.method == "GET" && url.path_segments().unwrap().next() == Some("v1"));
            for host in head.headers.get_all("host") {
                let named = url::Url::parse(&format!(
                    "http://{}",
                    String::from_utf8_lossy(host.as_bytes())
                ));
                assert!(named.is_ok_and(|it| it.host_str().unwrap().trim_end_matches('.') == "a.example"));
            }
            assert!(
                !head.headers.contains_key("upgrade")
                    && !head.headers.contains_key("transfer-encoding")
            );
        }
    }
});
