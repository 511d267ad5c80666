//! `!commands`, `%magics` and `IPython.display`. On Docker and the host these are IPython's own, so the same cases
//! hold wasm's to the real ones.

use fumehood::Session;

use super::{
    places::{Place, on_every_notebook},
    rig::{backend, printed, python},
    stateful::{assert_kept, open},
};

on_every_notebook! {
    commands_run_and_take_pythons_values
    only_the_start_of_a_statement_is_a_magic
    the_directory_and_the_environment_change
    cells_become_files_and_scripts
    code_is_timed_and_still_has_its_effect
    an_unknown_magic_fails_its_cell_and_is_named
    a_traceback_keeps_its_line_numbers
    display_objects_come_back_as_artifacts
    magics_commands_and_python_work_together
}

async fn assert_cells(session: &mut Session, cells: &[(&str, &str)]) {
    for (code, shown) in cells {
        assert_eq!(printed(python(session, code).await), *shown, "{code}");
    }
}

async fn commands_run_and_take_pythons_values(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let cells = [
        ("print(1)\n!echo 2 | sed s/2/é/\nprint(3)", "1\né\n3\n"),
        (
            "!echo {x + 1} $x '$x' {{x}} {'abc'[1:]}",
            "42 41 $x {x} bc\n",
        ),
        ("!echo a b | awk '{print $2}'; test -d $HOME", "b\n"),
        ("!echo \"[$FORCE_COLOR$CLICOLOR_FORCE]\"", "[]\n"),
        ("!exit 3\n_exit_code", "3\n"),
        (
            "rows = !printf 'b 1\\na 2\\n' | sort\nrows[0], len(rows), rows.s, rows.grep('B')",
            "('a 2', 2, 'a 2 b 1', ['b 1'])\n",
        ),
        (
            "def twice(word):\n    for n in 1, 2:\n        !echo {word} \\\n            $n\n\
                \x20   last = !echo {word} >&2\n    return last\ntwice('hi')",
            "hi 1\nhi 2\n['hi']\n",
        ),
        ("%%capture hidden\nprint(1)\n!echo 2", ""),
        ("hidden.stdout", "'1\\n2\\n'\n"),
        ("get_ipython().system('echo exported')", "exported\n"),
    ];
    assert_cells(&mut session, &cells).await;
}

async fn only_the_start_of_a_statement_is_a_magic(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let code = "!echo \"it's\" # (\ntext = '''\n!echo no\n%cd no\n'''\nodd = (x\n% 2\n!= 0)\nrest = x \\\n% 4\n\
        print('a = !b') # c = !d\ntext, odd, rest";
    let shown = "it's\na = !b\n('\\n!echo no\\n%cd no\\n', True, 1)\n";
    assert_cells(&mut session, &[(code, shown)]).await;
}

async fn the_directory_and_the_environment_change(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let cells = [
        ("import os\n%mkdir 'a b'\ntop = %pwd\n%cd -q 'a b'", ""),
        ("!basename \"$PWD\"; echo 'n = 7' >near.py", "a b\n"),
        ("import near\nnear.n", "7\n"),
        ("ls", "near.py\n"),
        ("%cd -q -\nos.getcwd() == top", "True\n"),
        (
            "%env MODE=fast\n%env SIZE {x}",
            "env: MODE=fast\nenv: SIZE=41\n",
        ),
        ("!echo $MODE$SIZE\n%env MODE", "fast41\n'fast'\n"),
    ];
    let prelude = "import sys\nsys.dont_write_bytecode = True";
    printed(python(&mut session, prelude).await);
    assert_cells(&mut session, &cells).await;
}

async fn cells_become_files_and_scripts(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let cells = [
        ("%%writefile m.py\ny = 0", "Writing m.py\n"),
        ("\n%%writefile m.py\ny = '{x} $x'", "Overwriting m.py\n"),
        ("%%writefile -a m.py\nz = 2\n", "Appending to m.py\n"),
        ("%run m.py\ny, z", "('{x} $x', 2)\n"),
        ("%%bash -s {x}\nwords=(a b)\necho ${words[1]} $1", "b 41\n"),
        ("%%sh --out said --no-raise-error\necho hi; false", ""),
        ("said", "'hi\\n'\n"),
    ];
    assert_cells(&mut session, &cells).await;
    let failed = python(&mut session, "%%bash\necho before\nexit 4").await;
    assert_eq!((failed.exit_code, &*failed.stdout), (Some(1), "before\n"));
    assert!(failed.stderr.contains("exit status 4"), "{failed:#?}");
}

async fn code_is_timed_and_still_has_its_effect(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    for (code, last) in [
        ("%time y = {x: 1}\ny", "{41: 1}"),
        ("%time x + 1", "42"),
        ("%%time\nz = 2\n!true\nz * x", "82"),
    ] {
        let shown = printed(python(&mut session, code).await);
        let [cpu, wall, value] = shown.lines().collect::<Vec<_>>()[..] else {
            panic!("{shown}")
        };
        assert!(cpu.starts_with("CPU times: user ") && wall.starts_with("Wall time: "));
        assert_eq!(value, last);
    }
    let code = "calls = []\n%timeit -n 3 -r 2 calls.append(1)\nlen(calls)";
    let shown = printed(python(&mut session, code).await);
    assert!(shown.ends_with("of 2 runs, 3 loops each)\n6\n"), "{shown}");
}

async fn an_unknown_magic_fails_its_cell_and_is_named(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    for (code, words) in [
        ("%nope 1\nx = 0", "Line magic function `%nope` not found"),
        ("%%nope\nx = 0", "Cell magic `%%nope` not found"),
        ("pass\n%%time\nx = 0", "`%%time` not found"),
    ] {
        let failed = python(&mut session, code).await;
        assert_eq!(failed.exit_code, Some(1), "{failed:#?}");
        assert!(failed.stderr.starts_with("UsageError: ") && failed.stderr.contains(words));
    }
    assert_kept(&mut session).await;
}

async fn a_traceback_keeps_its_line_numbers(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    for (fault, name) in [("1 / 0", "ZeroDivisionError"), ("x = = 1", "SyntaxError")] {
        let code = format!("!true\nhere = %pwd\n{fault}");
        let stderr = python(&mut session, &code).await.stderr;
        for part in ["line 3", fault, name] {
            assert!(stderr.contains(part), "{stderr}");
        }
    }
}

async fn display_objects_come_back_as_artifacts(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let code = "from IPython.display import HTML, JSON, Image, Latex, Markdown, clear_output, display\n\
        open('dot.png', 'wb').write(b'\\x89PNG\\r\\n\\x1a\\n')\nclear_output(wait=True)\n\
        display(HTML('<b>é</b>'), Markdown('# a'), JSON({'a': 1}), Latex('$a$'), [1])\nImage('dot.png')";
    let outcome = python(&mut session, code).await;
    let got: Vec<_> = (outcome.artifacts.iter())
        .map(|it| (&*it.media_type, &*it.data))
        .collect();
    let expected: [(_, &[u8]); 5] = [
        ("text/html", "<b>é</b>".as_bytes()),
        ("text/markdown", b"# a"),
        ("application/json", br#"{"a": 1}"#),
        ("text/latex", b"$a$"),
        ("image/png", b"\x89PNG\r\n\x1a\n"),
    ];
    assert_eq!(got, expected, "{outcome:#?}");
    assert!(printed(outcome).ends_with("[1]\n<IPython.core.display.Image object>\n"));
}

async fn magics_commands_and_python_work_together(place: Place) {
    let (_rig, mut session) = open(place, "").await;
    let first = "%time squares = [n * n for n in range(4)]\n!mkdir part; printf 'pear\\nplum\\n' >fruit\n\
        !wc -l <fruit | sed 's/^/count=/'\nprint(squares)";
    let shown = printed(python(&mut session, first).await);
    assert!(shown.ends_with("\ncount=2\n[0, 1, 4, 9]\n"), "{shown}");
    let cells = [
        ("%%writefile part/rest\nfig\n", "Writing part/rest\n"),
        (
            "%cd -q part\nname = 'rest'\nboth = !sort ../fruit {name}\nboth[0]",
            "'fig'\n",
        ),
    ];
    assert_cells(&mut session, &cells).await;
}

#[tokio::test]
async fn on_wasm_pip_and_the_magics_for_a_screen_do_no_harm() {
    let (_rig, mut session) = open(backend("wasm", ""), "").await;
    let setup = "%matplotlib inline\n%config InlineBackend.figure_format = 'retina'\n%pip install -q pip\nx";
    assert_cells(&mut session, &[(setup, "41\n")]).await;
    for code in [
        "%pip install absent",
        "!pip install absent",
        "pip install absent",
    ] {
        let stderr = python(&mut session, code).await.stderr;
        assert!(stderr.contains("Nothing can be installed"), "{stderr}");
    }
}

#[tokio::test]
async fn on_wasm_a_changed_module_is_reloaded_on_request() {
    let (_rig, mut session) = open(backend("wasm", ""), "").await;
    let cells = [
        ("%%writefile m.py\ndef f(): return 1", "Writing m.py\n"),
        ("%load_ext autoreload\n%autoreload 2\nfrom m import f", ""),
        ("%%writefile m.py\ndef f(): return 22", "Overwriting m.py\n"),
        ("f()", "22\n"),
    ];
    assert_cells(&mut session, &cells).await;
}

#[tokio::test]
async fn on_wasm_a_timed_cell_fails_at_its_own_line_with_none_of_our_frames() {
    let (_rig, mut session) = open(backend("wasm", ""), "").await;
    let stderr = python(&mut session, "%%time\n!true\n1 / 0").await.stderr;
    assert!(
        stderr.contains("line 3") && !stderr.contains("fumehood"),
        "{stderr}"
    );
}

#[tokio::test]
async fn on_wasm_a_library_sees_no_ipython_shell() {
    let (_rig, mut session) = open(backend("wasm", ""), "").await;
    let library = "%%writefile probe.py\nimport builtins, sys\nwas_loaded = 'IPython' in sys.modules\nimport IPython\n\
        seen = was_loaded, hasattr(builtins, 'get_ipython'), IPython.get_ipython()";
    printed(python(&mut session, library).await);
    let code = "import probe, IPython\nprobe.seen, IPython.get_ipython() is get_ipython()";
    assert_cells(&mut session, &[(code, "((False, False, None), True)\n")]).await;
}

#[tokio::test]
async fn on_wasm_a_real_ipython_is_not_shadowed_and_a_plain_cell_loads_no_magics() {
    let (_rig, mut session) = open(backend("wasm", ""), "").await;
    let cells = [
        ("import sys\n'_fumehood.magics' in sys.modules", "False\n"),
        ("!mkdir site; echo 'real = True' >site/IPython.py", ""),
        (
            "sys.path.append('site')\nimport IPython\nIPython.real",
            "True\n",
        ),
    ];
    assert_cells(&mut session, &cells).await;
}
