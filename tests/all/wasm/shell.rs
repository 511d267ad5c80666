//! What bash needs of the kernel: processes, signals, pipes and descriptors.

use super::{Sandbox, bash_prints};

#[tokio::test]
async fn traps_run_on_signals_and_exit() {
    bash_prints(
        r"
        trap 'echo exit' EXIT
        trap 'echo usr1' USR1
        kill -USR1 $$
        mkfifo ready
        (trap 'echo term; exit 3' TERM; echo >ready; while :; do :; done) &
        read -r <ready
        kill $!
        wait $! || echo $?
        ",
        "usr1\nterm\n3\nexit\n",
    )
    .await;
}

#[tokio::test]
async fn a_parent_goes_on_before_its_new_child() {
    // Its turn can end first on a busy host, as on Linux.
    let mut sandbox = Sandbox::new();
    for _ in 0..100 {
        if sandbox.bash("echo child & echo parent; wait").await.output == "parent\nchild\n" {
            return;
        }
    }
    panic!("the child always ran first");
}

#[tokio::test]
async fn a_writer_without_a_reader_gets_sigpipe() {
    bash_prints(r#"yes | head -1; echo "${PIPESTATUS[@]}""#, "y\n141 0\n").await;
}

#[tokio::test]
async fn timeout_ends_sleeping_and_spinning_commands() {
    bash_prints(
        r"
        timeout 0.05 sleep 30; echo $?
        timeout 0.05 awk 'BEGIN { while (1); }'; echo $?
        timeout 30 sh -c 'exit 5'; echo $?
        ",
        "124\n124\n5\n",
    )
    .await;
}

#[tokio::test]
async fn descriptors_have_names() {
    bash_prints(
        r#"
        paste <(echo a) <(echo b)
        echo c | cat /dev/stdin
        exec {fd}>file && echo d >/dev/fd/$fd && cat file
        coproc sed -u s/e/f/
        echo e >&"${COPROC[1]}" && read -r line <&"${COPROC[0]}" && echo "$line"
        "#,
        "a\tb\nc\nd\nf\n",
    )
    .await;
}

#[tokio::test]
async fn scripts_run_by_their_first_line() {
    bash_prints(
        r#"
        printf '#!/usr/bin/env python3\nprint("python")\n' >a
        printf '#!/usr/bin/awk -f\nBEGIN { print "awk" }\n' >b
        echo 'echo shell' >c
        ./a 2>/dev/null; echo $?
        chmod +x a b c && ./a && ./b && ./c
        "#,
        "126\npython\nawk\nshell\n",
    )
    .await;
}

#[tokio::test]
async fn jobs_can_be_stopped_and_awaited() {
    // bash misses a job that ends just as `wait -n` begins, so this one ends once the shell is asleep.
    bash_prints(
        r"
        sleep 30 & sleeper=$!
        (until read -r _ _ state _ </proc/$$/stat && [ $state = S ]; do :; done; exit 4) &
        wait -n; echo $?
        kill -STOP $sleeper && kill -CONT $sleeper && kill $sleeper
        wait $sleeper; echo $?
        ",
        "4\n143\n",
    )
    .await;
}

#[tokio::test]
async fn strings_are_utf8_and_integers_64_bits() {
    bash_prints(
        r"word=héllo; echo ${#word} ${word^^} ${word:1:1} $'\u20ac' $((1 << 40))",
        "5 HÉLLO é € 1099511627776\n",
    )
    .await;
}

#[tokio::test]
async fn functions_recurse_deeply_and_fork_at_the_bottom() {
    bash_prints(
        r#"down() { if (($1)); then down $(($1 - 1)); else echo "$(echo bottom)"; fi; }; down 1000"#,
        "bottom\n",
    )
    .await;
}

#[tokio::test]
async fn builtins_that_come_with_readline_are_there() {
    bash_prints("set -e +H; touch a.csv; compgen -G '*.csv'", "a.csv\n").await;
}
