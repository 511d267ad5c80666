//! Servers and their clients on a session's private loopback. Linux prints the same for each block.

use super::{bash_prints, python_prints};

#[tokio::test]
async fn a_web_server_in_a_thread_answers_many_clients() {
    let code = r#"
        import json, threading, urllib.request
        from concurrent.futures import ThreadPoolExecutor
        from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                size = len(self.rfile.read(int(self.headers['Content-Length'])))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps([self.path, self.client_address[0], size]).encode())

            def log_message(self, *arguments):
                pass

        server = ThreadingHTTPServer(('127.0.0.1', 0), Handler)
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def post(size):
            with urllib.request.urlopen(f'http://127.0.0.1:{server.server_port}/health', bytes(size)) as answer:
                return answer.status, json.load(answer)

        with ThreadPoolExecutor(4) as pool:
            print(*pool.map(post, [0, 1, 70_000, 9_000_000]), sep='\n')
        server.shutdown()
    "#;
    let expected = "
        (200, ['/health', '127.0.0.1', 0])
        (200, ['/health', '127.0.0.1', 1])
        (200, ['/health', '127.0.0.1', 70000])
        (200, ['/health', '127.0.0.1', 9000000])
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn a_server_in_the_background_serves_other_processes() {
    let code = r#"
        echo hello > page.txt
        exec 4< <(exec python3 -u -m http.server 0 2> /dev/null)
        read -r _ _ _ _ _ port _ <&4
        python3 -c "import urllib.request as r; print(r.urlopen('http://localhost:$port/page.txt').read())"
        exec 3<> "/dev/tcp/127.0.0.1/$port"
        printf 'GET /page.txt HTTP/1.0\r\n\r\n' >&3
        tail -n 1 <&3
        kill $!
    "#;
    bash_prints(code, "b'hello\\n'\nhello\n").await;
}

#[tokio::test]
async fn ports_are_real_and_a_closed_one_refuses() {
    let code = "
        import errno, select, socket
        held = socket.socket()
        held.bind(('127.0.0.1', 0))
        host, port = address = held.getsockname()
        print(host, 1024 <= port <= 65535)
        for attempt in lambda: socket.create_connection(address, timeout=60), lambda: socket.create_server(address):
            try:
                attempt()
            except OSError as error:
                print(errno.errorcode[error.errno])
        caller = socket.socket()
        caller.setblocking(False)
        started = caller.connect_ex(address)
        select.select([], [caller], [])
        print(errno.errorcode[started], errno.errorcode[caller.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR)])
        held.listen(1)
        print(socket.create_connection(address).getsockname() == held.accept()[1])
    ";
    let expected = "127.0.0.1 True\nECONNREFUSED\nEADDRINUSE\nEINPROGRESS ECONNREFUSED\nTrue\n";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn both_versions_of_ip_work_and_this_machines_names_reach_them() {
    let code = "
        import socket
        server = socket.create_server(('', 0), family=socket.AF_INET6, dualstack_ipv6=True)
        for host in '::1', '127.0.0.1', 'localhost', socket.gethostname():
            with socket.create_connection((host, server.getsockname()[1])) as client:
                accepted, peer = server.accept()
                client.sendall(b'hi')
                print(accepted.recv(9), peer[0] if host[0] in ':1' else 'by name')
    ";
    let expected = "b'hi' ::1\nb'hi' ::ffff:127.0.0.1\nb'hi' by name\nb'hi' by name\n";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn streams_honour_flags_and_timeouts() {
    let code = "
        import socket, struct, threading
        server = socket.create_server(('127.0.0.1', 0))
        client = socket.create_connection(server.getsockname())
        accepted, _ = server.accept()
        client.sendall(b'abc')
        print(accepted.recv(2, socket.MSG_PEEK), accepted.recv(9))
        threading.Thread(target=client.sendall, args=[bytes(6_000_000)]).start()
        print(len(accepted.recv(6_000_000, socket.MSG_WAITALL)))
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack('ll', 0, 1000))
        client.settimeout(0.001)
        for side in accepted, client:
            try:
                side.recv(1)
            except OSError as error:
                print(type(error).__name__)
        client.sendall(b'end')
        client.shutdown(socket.SHUT_WR)
        print(accepted.recv(9, socket.MSG_WAITALL))
        client.settimeout(None)
        accepted.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack('ii', 1, 0))
        accepted.close()
        try:
            client.recv(1)
        except OSError as error:
            print(type(error).__name__)
    ";
    let expected =
        "b'ab' b'abc'\n6000000\nBlockingIOError\nTimeoutError\nb'end'\nConnectionResetError\n";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn datagrams_keep_their_bounds_and_their_sender() {
    let code = "
        import socket
        server, client = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(2))
        server.bind(('127.0.0.1', 0))
        for message in b'first', b'', b'cut short':
            client.sendto(message, server.getsockname())
        message, sender = server.recvfrom(99)
        print(message, sender == ('127.0.0.1', client.getsockname()[1]), server.recv(99))
        message, _, flags, _ = server.recvmsg(3)
        print(message, flags == socket.MSG_TRUNC)
        client.connect(server.getsockname())
        server.sendto(b'answer', sender)
        print(client.recv(99))
        server.connect(server.getsockname())
        client.send(b'to a socket that now hears only itself')
        try:
            client.recv(99)
        except ConnectionRefusedError:
            print('refused')
        left, right = socket.socketpair(type=socket.SOCK_DGRAM)
        left.send(b'a'), left.send(b'b')
        print(right.recvfrom(9))
    ";
    let expected = "b'first' True b''\nb'cut' True\nb'answer'\nrefused\n(b'a', None)\n";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn asyncio_serves_over_epoll() {
    let code = "
        import asyncio, selectors

        async def shout(reader, writer):
            writer.write((await reader.read()).upper())
            await writer.drain()
            writer.close()

        async def ask(connecting, text):
            reader, writer = await connecting
            writer.write(text)
            writer.write_eof()
            return await reader.read() == text.upper()

        async def main():
            async with await asyncio.start_server(shout, '127.0.0.1', 0) as server:
                address = server.sockets[0].getsockname()
                texts = [b'a' * size for size in [*range(100), 5_000_000]]
                print(sum(await asyncio.gather(*(ask(asyncio.open_connection(*address), it) for it in texts))))
            async with await asyncio.start_unix_server(shout, 'socket'):
                print(await ask(asyncio.open_unix_connection('./socket'), b'b' * 1_000_000))

        print(selectors.DefaultSelector.__name__)
        asyncio.run(main())
    ";
    python_prints(code, "EpollSelector\n101\nTrue\n").await;
}

#[tokio::test]
async fn multiprocessings_managers_work_over_both_kinds_of_socket() {
    let code = "
        import multiprocessing
        from multiprocessing.managers import SyncManager

        for manager in SyncManager(), SyncManager(('127.0.0.1', 0)):
            with manager:
                shared = manager.list()
                child = multiprocessing.Process(target=shared.append, args=['from a child'])
                child.start()
                child.join()
                print(shared)
    ";
    python_prints(code, "['from a child']\n['from a child']\n").await;
}

#[tokio::test]
async fn an_event_counter_wakes_another_process() {
    let code = "
        import os, select
        counter, watcher = os.eventfd(0), select.epoll()
        watcher.register(counter, select.EPOLLIN)
        print(watcher.poll(0.001))
        if os.fork() == 0:
            os.eventfd_write(counter, 7)
            os._exit(0)
        print(watcher.poll() == [(counter, select.EPOLLIN)], os.eventfd_read(counter))
    ";
    python_prints(code, "[]\nTrue 7\n").await;
}
