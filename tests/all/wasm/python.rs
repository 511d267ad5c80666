//! A Python block behaves as `python script.py` does, although it starts from a snapshot.

use fumehood::Status;

use super::{Sandbox, assert_prints, python_prints};

#[tokio::test]
async fn runs_as_main_in_the_work_directory() {
    let code = "
        import os, sys
        print(__name__, os.getcwd(), os.path.dirname(__file__), sys.path[0], sys.argv == [__file__])
        print(os.listdir(), sys.platform, sys.version_info[:2], repr(sys.stdin.read()))
    ";
    python_prints(
        code,
        "__main__ /workspace /workspace /workspace True\n[] linux (3, 13) ''\n",
    )
    .await;
}

#[tokio::test]
async fn a_traceback_has_source_lines_and_only_the_blocks_frames() {
    let outcome = Sandbox::new()
        .python("def f():\n    import missing_thing\nf()")
        .await;
    assert_eq!(outcome.exit_code, Some(1));
    let lines: Vec<_> = outcome.stderr.lines().collect();
    assert_eq!(
        lines
            .iter()
            .filter(|line| line.starts_with("  File \"/workspace/"))
            .count(),
        2
    );
    assert_eq!(
        lines
            .iter()
            .filter(|line| line.starts_with("  File"))
            .count(),
        2,
        "{lines:#?}"
    );
    assert!(lines.contains(&"    import missing_thing"), "{lines:#?}");
    assert!(
        outcome.output.contains("Docker or Azure"),
        "{}",
        outcome.output
    );
}

#[tokio::test]
async fn exit_codes_are_pythons() {
    let mut sandbox = Sandbox::new();
    for (code, expected) in [
        ("raise SystemExit(200)", 200),
        ("raise SystemExit(-1)", 255),
        ("raise SystemExit('why')", 1),
        ("import os; os._exit(7)", 7),
        ("raise KeyboardInterrupt", 130),
    ] {
        let outcome = sandbox.python(code).await;
        assert_eq!(
            (outcome.status, outcome.exit_code),
            (Status::Exited, Some(expected)),
            "{code}"
        );
        sandbox.python("pass").await;
    }
}

#[tokio::test]
async fn the_end_runs_atexit_and_finalisers_and_flushes_files() {
    let mut sandbox = Sandbox::new();
    let code = r#"
        import atexit, gzip, sys
        class Noisy:
            def __del__(self):
                plain.write(" and more")
                print("finalised")
        plain, packed, noisy = open("plain", "w"), gzip.open("packed", "wt"), Noisy()
        plain.write("kept")
        packed.write("zipped")
        sys.stash = open("stashed", "w")
        sys.stash.write("held")
        atexit.register(print, "at exit")
        sys.exit()
    "#;
    let outcome = sandbox.python(code).await;
    assert_prints(&outcome, "at exit\nfinalised\n");
    assert_eq!(outcome.files, ["packed", "plain", "stashed"]);
    let code = "import gzip; print(open('plain').read(), gzip.open('packed').read(), open('stashed').read())";
    assert_prints(
        &sandbox.python(code).await,
        "kept and more b'zipped' held\n",
    );
}

#[tokio::test]
async fn nothing_in_memory_passes_to_the_next_block() {
    let mut sandbox = Sandbox::new();
    let code = "
        import json, os, random, tempfile, uuid
        assert not hasattr(json, 'mark') and 'MARK' not in os.environ
        json.mark = os.environ['MARK'] = '1'
        print(random.random(), uuid.uuid4(), tempfile.mktemp())
    ";
    let (first, second) = (sandbox.python(code).await, sandbox.python(code).await);
    assert_eq!(second.exit_code, Some(0), "{}", second.output);
    assert_eq!(
        first
            .stdout
            .split(' ')
            .zip(second.stdout.split(' '))
            .filter(|(a, b)| a != b)
            .count(),
        3
    );
}

#[tokio::test]
async fn a_module_in_the_work_directory_wins_over_a_preloaded_one() {
    let code = "
        import os, sys
        print('statistics' in sys.modules)
        import json
        open('statistics.py', 'w').write('mine = 1')
        os.mkdir('src')
        open('src/calendar.py', 'w').write('mine = 2')
        sys.path.insert(0, 'src')
        import importlib; importlib.invalidate_caches()
        import calendar, statistics
        print(statistics.mine, calendar.mine)
    ";
    python_prints(code, "False\n1 2\n").await;
}

#[tokio::test]
async fn every_module_imports_as_it_does_without_the_snapshot() {
    let code = r#"
        import subprocess, sys
        from _fumehood.preload import MODULES
        probe = "import sys, {}; print(sorted(name for name in sys.modules if '.' not in name and name[0] != '_'))"
        for name in MODULES + ["xml.dom.expatbuilder"]:
            # -s is an option that the snapshot does not serve.
            warm, cold = (subprocess.check_output([sys.executable, *flags, "-c", probe.format(name)]) for flags in ([], ["-s"]))
            if warm != cold:
                print(name, set(eval(warm)) ^ set(eval(cold)))
    "#;
    let mut sandbox = Sandbox::with_limits(|limits| limits.timeout *= 5);
    assert_prints(&sandbox.python(code).await, "");
}

#[tokio::test]
async fn the_compiled_libraries_and_time_zones_are_there() {
    let code = "
        import bz2, datetime, lzma, sqlite3, zlib, zoneinfo
        print([module.decompress(module.compress(b'x' * 99)) == b'x' * 99 for module in (bz2, lzma, zlib)])
        print(sqlite3.connect('db').execute('select 6 * 7').fetchone())
        print(datetime.datetime(2024, 7, 1, tzinfo=zoneinfo.ZoneInfo('Europe/Paris')).utcoffset())
    ";
    python_prints(code, "[True, True, True]\n(42,)\n2:00:00\n").await;
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn python_is_a_stage_in_a_pipeline() {
    let code = r#"
        echo 'import sys; print(*sys.argv[1:], sys.stdin.read().upper(), end="")' > up.py
        echo a | python3 up.py x | python3 -c 'print(input() * 2)' | rev
        python3 - y <<'END' | cat
        import sys; print(sys.argv)
        END
        echo "$(python3 -m json.tool --compact <<< '[1, 2]')" &
        wait
        python3 -c 'import sys; sys.stdin.seek(7); print(sys.stdin.read(3))' < up.py
    "#;
    super::bash_prints(code, "A xA x\n['-', 'y']\n[1,2]\nsys\n").await;
}
