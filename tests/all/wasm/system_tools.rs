//! The tools for processes, encodings and merges. Expected outputs are those of Debian.

use super::{bash_prints, python_prints};

#[tokio::test]
async fn processes_are_listed_found_and_killed() {
    let code = r#"
        seconds=25
        sleep $seconds &
        pid=$!
        until pgrep -x sleep >/dev/null; do :; done
        ps aux | grep -c "[s]leep $seconds"
        ps -ef | awk -v pid=$pid '$2 == pid { print $1, $3 == '$$', $8, $9 }'
        ps -o comm= -p $pid
        [ "$(pgrep -f "sleep $seconds")" = $pid ] && [ "$(pidof sleep)" = $pid ] && echo found
        pkill sleep
        wait $pid
        echo $?
        pgrep sleep || echo gone
    "#;
    bash_prints(code, "1\nuser 1 sleep 25\nsleep\nfound\n143\ngone\n").await;
}

#[tokio::test]
async fn free_and_uptime_describe_the_sandbox() {
    let code = r#"
        free -k | awk '/^Mem:/ { print "MemTotal:", $2, "kB" }' | diff -b - <(grep MemTotal /proc/meminfo) && echo same
        free -m | awk '{ print $1 }'
        uptime | grep -cE ' up .* load average: [0-9.]+, [0-9.]+, [0-9.]+$'
    "#;
    bash_prints(code, "same\ntotal\nMem:\nSwap:\n1\n").await;
}

#[tokio::test]
async fn python_sees_one_processor_and_its_own_process() {
    let code = "
        import os, sys
        print(os.cpu_count(), [int(name) for name in os.listdir('/proc') if name.isdigit()] == [os.getpid()])
        print(os.path.samefile('/proc/self/exe', sys.executable), os.readlink('/proc/self/cwd'))
    ";
    python_prints(code, "1 True\nTrue /workspace\n").await;
}

#[tokio::test]
async fn iconv_converts_and_says_where_it_cannot() {
    let code = r#"
        printf 'caf\xe9 \x80\n' | iconv -f WINDOWS-1252 -t UTF-8
        printf 'é' | iconv -t UTF-16 | xxd -p
        printf 'a\0\n\0' | iconv -f UTF-16
        echo 日本 | iconv -t SHIFT_JIS | iconv -f SHIFT_JIS
        echo 'Straße “café” 5 €' | iconv -t ASCII//TRANSLIT
        printf 'a\xffb\n' | iconv -c -f UTF-8 -t UTF-8
        echo 'café' | iconv -t ASCII 2>&1; echo $?
        { yes | head -c 70000; printf '\xff'; } | iconv -f UTF-8 2>&1 | tail -1
        printf 'a\xc3' | iconv 2>&1
        echo é >same && iconv -t LATIN1 -o same same && xxd -p same
    "#;
    let expected = r#"
        café €
        fffee900
        a
        日本
        Strasse "cafe" 5 EUR
        ab
        caficonv: illegal input sequence at position 3
        1
        iconv: illegal input sequence at position 70000
        aiconv: incomplete character or shift sequence at end of buffer
        e90a
    "#;
    bash_prints(code, expected).await;
}

#[tokio::test]
async fn diff3_merges_and_sdiff_compares() {
    let code = r#"
        printf '%s\n' a b c >base
        printf '%s\n' A b c >mine
        printf '%s\n' a b C >yours
        diff3 -m mine base yours
        sdiff -s -w 20 mine base | tr -d ' \t'
        printf '%s\n' l r | sdiff -o merged mine yours >/dev/null
        cat merged
    "#;
    bash_prints(code, "A\nb\nC\nA|a\nA\nb\nC\n").await;
}

#[tokio::test]
async fn this_machines_names_resolve_without_a_violation() {
    let code = "
        import socket
        print(socket.gethostbyname('localhost'), socket.gethostbyname(socket.gethostname()))
        print(socket.getaddrinfo('localhost', 80, socket.AF_INET6, socket.SOCK_STREAM)[0][4])
        print(socket.getfqdn('127.0.0.1'), socket.getfqdn('127.0.0.2'), socket.getnameinfo(('0.0.0.0', 80), 0))
    ";
    let expected = "
        127.0.0.1 127.0.0.1
        ('::1', 80, 0, 0)
        localhost 127.0.0.2 ('0.0.0.0', 'http')
    ";
    python_prints(code, expected).await;
}

#[tokio::test]
async fn a_child_on_a_pseudo_terminal_sees_one() {
    let code = r#"
        import os, sys
        pid, terminal = os.forkpty()
        if pid == 0:
            check = 'import sys; print(sys.stdout.isatty(), sys.stdout.line_buffering)'
            os.execv(sys.executable, ['python3', '-c', check])
        print(os.read(terminal, 100), os.waitpid(pid, 0)[1])
    "#;
    python_prints(code, "b'True True\\r\\n' 0\n").await;
}
