use std::{fs, process::Command};

use fumehood::SessionOptions;

use super::{Servers, sandbox, sandbox_with};
use crate::{
    support::{PATIENCE, skip_outside_ci},
    wasm::assert_prints,
};

#[tokio::test]
async fn the_standard_librarys_clients_work() {
    let servers = Servers::start();
    let outcome = servers.run(&mut sandbox(servers.whole_network()), "
        import asyncio, concurrent.futures, http.client
        print(get('https://api.test:TLS/echo', b'abc'), get('http://api.test:WEB/echo'), get('https://127.0.0.1:TLS/missing'))
        print(len(get('https://api.test:TLS/large')), get('https://api.test:TLS/redirect?to=/echo'))
        kept = http.client.HTTPSConnection('api.test:TLS', timeout=100)
        for size in (1, 3_000_000):
            kept.request('POST', '/echo', bytes(size))
            print(kept.getresponse().read(), kept.sock.version(), kept.sock.getpeercert(True)[0])
        async def main():
            reader, writer = await asyncio.open_connection(*'api.test:TLS'.split(':'), ssl=True)
            writer.write(b'GET /large HTTP/1.1\\r\\nHost: api.test\\r\\nConnection: close\\r\\n\\r\\n')
            print(await reader.readline(), (await reader.read()).count(b'xxxx') * 4)
            writer.close()
            await writer.wait_closed()
        asyncio.run(main())
        print(set(concurrent.futures.ThreadPoolExecutor(80).map(get, ['https://api.test:TLS/echo'] * 160)))
        ").await;
    assert_prints(
        &outcome,
        "
        POST none 3 GET none 0 404
        10485760 GET none 0
        b'POST none 1' TLSv1.3 48
        b'POST none 3000000' TLSv1.3 48
        b'HTTP/1.1 200 OK\\r\\n' 10485760
        {'GET none 0'}
        ",
    );
}

#[tokio::test]
async fn requests_and_httpx_work() {
    let Some(packages) = std::env::var_os("FUMEHOOD_TEST_CLIENTS") else {
        return skip_outside_ci(
            "FUMEHOOD_TEST_CLIENTS, which scripts/test sets, names no directory",
        );
    };
    let servers = Servers::start();
    let outcome = servers.run(&mut sandbox_with(servers.whole_network(), |it| it.packages(packages)), "
        import asyncio, httpx, requests
        url = 'https://api.test:TLS/echo'
        print(requests.post(url, json=[1]).text, requests.get('https://api.test:TLS/gzip').text, httpx.get(url).text)
        print(asyncio.run(httpx.AsyncClient().post(url, content='ab')).text)
        ").await;
    assert_prints(&outcome, "POST none 3 none GET none 0\nPOST none 2\n");
    assert_eq!(outcome.stderr, "");
}

#[tokio::test]
async fn curl_wget_git_and_pip_work() {
    let servers = Servers::start();
    let set_up = "git init -q repo.git && cd repo.git && echo read me > README && git add . && \
                  git -c user.name=A -c user.email=a@example.invalid commit -qm first && cd .. && python3 -c \"$0\" && \
                  for name in top base; do mkdir -p simple/$name; cp index/$name-* simple/$name; done";
    let made = Command::new("sh")
        .args(["-c", set_up, include_str!("../cli/make_wheels.py")])
        .current_dir(servers.path(""))
        .status();
    assert!(made.unwrap().success());
    fs::write(servers.path("a.csv"), "1,2\n").unwrap();
    let mut limits = fumehood::Limits::default();
    limits.timeout = PATIENCE;
    let outcome = sandbox_with(servers.whole_network(), |it| it.limits(limits)).bash(&servers.fill("
        set -e
        curl -sSL 'https://api.test:TLS/redirect?to=/a.csv'; curl -sS -d ab https://127.0.0.1:TLS/echo; echo
        curl -sS https://api.test:TLS/large | wc -c; curl -sS --compressed http://api.test:WEB/gzip; echo
        wget -q https://api.test:TLS/a.csv https://api.test:TLS/a.csv; wget -qO- https://api.test:TLS/a.csv | cat a.csv.1 -
        wget -qN -T 99.5 https://api.test:TLS/missing || echo $?
        git clone -q https://api.test:TLS/repo.git; cat repo/README
        pip install -q --index-url https://api.test:TLS/simple top; top
        pip install -q absent 2>/dev/null || echo no index is asked
        ")).await;
    assert_prints(
        &outcome,
        "1,2\nPOST none 2\n10485760\nnone\n1,2\n1,2\n8\nread me\ntop 1.0\nno index is asked\n",
    );
}

#[tokio::test]
async fn a_port_that_is_not_http_carries_plain_tcp_and_can_turn_to_tls() {
    let servers = Servers::start();
    let outcome = servers
        .run(
            &mut sandbox(servers.whole_network()),
            "
        line = socket.create_connection('api.test:RAW'.split(':'))
        print(line.recv(99), line.send(b'starttls'), line.recv(99))
        line = ssl.create_default_context().wrap_socket(line, server_hostname='api.test')
        print(line.send(b'select'), line.recv(99))
        socket.create_connection('api.test:RAW'.split(':')).send(b'last words')
        ",
        )
        .await;
    assert_prints(&outcome, "b'ready' 8 b'STARTTLS'\n6 b'SELECT'\n");
    crate::support::wait_until("the last words", || {
        servers.requests().contains("last words")
    });
}

#[tokio::test]
async fn a_notebooks_connections_end_with_their_block() {
    let servers = Servers::start();
    let mut sandbox = sandbox(fumehood::Network::new());
    let options = SessionOptions::new()
        .stateful(true)
        .network(servers.whole_network());
    sandbox.session = sandbox
        .rig
        .real_builder(fumehood::ApproveAll)
        .build()
        .unwrap()
        .session_with(options)
        .unwrap();
    let first = "line = socket.create_connection('api.test:RAW'.split(':')); print(line.recv(99))";
    assert_prints(&servers.run(&mut sandbox, first).await, "b'ready'\n");
    assert_eq!(sandbox.rig.records("connection_result").len(), 1);
    sandbox.session = sandbox.session.fork().await.unwrap();
    assert_prints(
        &servers
            .run(
                &mut sandbox,
                "print(line.recv(99), get('https://api.test:TLS/echo'))",
            )
            .await,
        "b'' GET none 0\n",
    );
}

#[tokio::test]
async fn pandas_reads_a_url() {
    let (servers, Some(packs)) = (Servers::start(), crate::packs::data_pack()) else {
        return;
    };
    fs::write(servers.path("a.csv"), "n\n40\n2\n").unwrap();
    let backend = fumehood::backend::wasm::Wasm::new().pack_dirs([packs]);
    let outcome = servers.run(&mut sandbox_with(servers.whole_network(), |it| it.backend(backend)), "
        import pandas, requests
        print(pandas.read_csv('https://api.test:TLS/a.csv').n.sum(), requests.get('https://api.test:TLS/echo').text)
        ").await;
    assert_prints(&outcome, "42 GET none 0\n");
}

#[tokio::test]
async fn an_untidy_or_broken_response_arrives_as_it_would_directly() {
    let servers = Servers::start();
    for network in [
        servers.whole_network(),
        servers
            .whole_network()
            .secret("KEY", "api.test", "a-long-enough-value"),
    ] {
        let outcome = servers
            .run(
                &mut sandbox(network),
                "
            for version in ('1.0', '1.1'):
                for head in ('', 'X-A : a\\r\\nX-B: b\\r\\n c\\r\\n', 'Content-Length: 99\\r\\n'):
                    text = urllib.parse.quote(f'HTTP/{version} 200 OK\\r\\n{head}\\r\\nall of it')
                    try: print(get(f'https://api.test:TLS/bytes?{text}') == 'all of it', end=' ')
                    except Exception: print(False, end=' ')
            print(get('https://api.test:TLS/bytes'), get('https://api.test:TLS/echo?a<b'))
            ",
            )
            .await;
        assert_prints(
            &outcome,
            "True True False True True False RemoteDisconnected 400\n",
        );
        crate::support::assert_has(outcome.output, "percent-encoded");
    }
}
