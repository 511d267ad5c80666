//! What only wasm does for stateful sessions: forks, limits for each block, and many idle sessions.

use fumehood::{ApproveAll, Dispatcher, Error, Limits, SessionOptions, Status};

use super::{Sandbox, assert_prints};
use crate::support::{Rig, python};

fn stateful(change: impl FnOnce(&mut Limits)) -> Sandbox {
    let (rig, mut limits) = (Rig::new(), Limits::default());
    change(&mut limits);
    let options = SessionOptions::new().stateful(true).limits(limits);
    let session = dispatcher(&rig).session_with(options).unwrap();
    Sandbox { rig, session }
}

fn dispatcher(rig: &Rig) -> Dispatcher {
    rig.real_builder(ApproveAll).build().unwrap()
}

async fn fork(original: &mut Sandbox) -> Sandbox {
    let session = original.session.fork().await.unwrap();
    Sandbox {
        rig: Rig::new(),
        session,
    }
}

#[tokio::test]
async fn a_fork_has_its_own_variables_and_files() {
    let mut original = stateful(|_| {});
    let setup = "mkdir -p a/b ~/h; echo 1 >a/b/f; ln a/b/f hard; ln -s /tmp/t soft; echo t >/tmp/t; mkfifo p; chmod 500 a/b";
    assert_prints(&original.bash(setup).await, "");
    assert_prints(
        &original
            .python("items = [1]; big = bytearray(b'x') * 30_000_000")
            .await,
        "",
    );
    let mut copy = fork(&mut original).await;
    assert_eq!(
        original.rig.recorded("fork", "from"),
        [original.session.id()]
    );
    assert_eq!(
        original.rig.recorded("fork", "session"),
        [copy.session.id()]
    );

    assert_prints(
        &copy.python("items += [2]; items, big.count(b'x')").await,
        "([1, 2], 30000000)\n",
    );
    let change = "echo 2 >>hard; echo u >>/tmp/t; cat a/b/f soft; stat -c '%a %F' a/b p; ls ~";
    assert_prints(
        &copy.bash(change).await,
        "1\n2\nt\nu\n500 directory\n644 fifo\nh\n",
    );
    assert_prints(&original.python("items").await, "[1]\n");
    assert_prints(&original.bash("cat hard /tmp/t").await, "1\nt\n");
    original.session.close().await.unwrap();
    assert_prints(
        &copy.python("items, open('hard').read()").await,
        "([1, 2], '1\\n2\\n')\n",
    );
}

#[tokio::test]
async fn open_files_databases_and_the_event_loop_work_in_forks_of_forks() {
    let mut original = stateful(|_| {});
    let setup = "
        import asyncio, os, sqlite3, tempfile
        db = sqlite3.connect('d.db')
        db.execute('create table t(n)')
        log, nameless = open('log', 'w', buffering=1), tempfile.TemporaryFile('w+')
        reader, writer = os.pipe()
        async def add(n):
            await asyncio.sleep(0.001)
            with db: db.execute('insert into t values (?)', [n])
            log.write(f'{n}\\n'); nameless.write(f'{n}'); nameless.flush(); os.write(writer, b'%d' % n)
        def state():
            nameless.seek(0)
            rows = sqlite3.connect('d.db').execute('select sum(n) from t').fetchone()[0]
            print(rows, *open('moved').read().split(), nameless.read(), os.read(reader, 9).decode())
        await add(1)
    ";
    assert_prints(&original.python(setup).await, "");
    assert_prints(&original.bash("mv log moved").await, "");
    let mut child = fork(&mut original).await;
    assert_prints(&child.python("await add(2)").await, "");
    let mut grandchild = fork(&mut child).await;
    assert_prints(
        &grandchild.python("await add(4); state()").await,
        "7 1 2 4 124 124\n",
    );
    assert_prints(&child.python("state()").await, "3 1 2 12 12\n");
    assert_prints(&original.python("state()").await, "1 1 1 1\n");
}

#[tokio::test]
async fn a_fork_that_cannot_be_made_costs_nothing() {
    let mut sandbox = stateful(|limits| limits.disk = 1000);
    let start = "from concurrent.futures import ThreadPoolExecutor as T; pool = T(1); pool.submit(int).result()";
    assert_prints(&sandbox.python(start).await, "0\n");
    let error = sandbox.session.fork().await.unwrap_err();
    assert!(
        matches!(&error, Error::Fork(why) if why.contains("threads")),
        "{error:?}"
    );
    assert_prints(
        &sandbox
            .python("pool.shutdown(); import time; time.sleep(0.05)")
            .await,
        "",
    );
    assert_prints(
        &fork(&mut sandbox)
            .await
            .python("T(1).submit(abs, -1).result()")
            .await,
        "1\n",
    );

    std::fs::write(sandbox.session.work_dir().unwrap().join("large"), [0; 1001]).unwrap();
    let error = sandbox.session.fork().await.unwrap_err();
    assert!(
        matches!(&error, Error::Fork(why) if why.contains("limit")),
        "{error:?}"
    );
    assert_eq!(sandbox.rig.records("fork").len(), 1);
}

#[tokio::test]
async fn a_halt_cannot_be_left_behind_by_forking() {
    let mut sandbox = stateful(|_| {});
    let outcome = sandbox.python("import os; os.setuid(0)").await;
    assert_eq!(
        (outcome.status, outcome.state_lost),
        (Status::Violation, true)
    );
    assert!(matches!(
        sandbox.session.fork().await,
        Err(Error::Halted(_))
    ));
}

#[tokio::test]
async fn a_backend_without_state_or_forks_says_so() {
    let rig = Rig::new();
    let error = rig
        .dispatcher()
        .session_with(SessionOptions::new().stateful(true))
        .unwrap_err();
    assert!(
        error.to_string().contains("cannot keep Python's state"),
        "{error}"
    );
    assert!(matches!(
        rig.dispatcher().session().fork().await,
        Err(Error::Fork(_))
    ));
}

#[tokio::test]
async fn fuel_is_for_each_block_and_memory_for_all_that_is_kept() {
    let mut sandbox =
        stateful(|limits| (limits.fuel, limits.memory) = (Some(200_000_000), 64 << 20));
    let mut total = 0;
    while total < 400_000_000 {
        let outcome = sandbox.python("for n in range(100_000): pass").await;
        assert_prints(&outcome, "");
        total += outcome.fuel_used;
    }
    assert_prints(&sandbox.python("a = bytes(30 << 20)").await, "");
    let refused = sandbox.python("b = bytes(30 << 20)").await;
    assert_eq!(
        (refused.status, refused.state_lost),
        (Status::OutOfMemory, false)
    );
    assert_eq!(sandbox.python("len(a) / 0").await.status, Status::Exited);
    let endless = sandbox.python("while True: pass").await;
    assert_eq!(
        (endless.status, endless.state_lost),
        (Status::OutOfFuel, true)
    );
}

#[tokio::test]
async fn a_file_that_is_deleted_while_python_holds_it_still_counts() {
    let mut sandbox = stateful(|limits| limits.disk = 100_000);
    assert_prints(
        &sandbox
            .python("f = open('f', 'wb', 0); f.write(bytes(80_000));")
            .await,
        "",
    );
    assert_prints(&sandbox.bash("rm f").await, "");
    let more = "open('g', 'wb', 0).write(bytes(80_000))";
    assert!(sandbox.python(more).await.stderr.contains("No space left"));
    assert_prints(
        &sandbox.python(&format!("f.close(); {more}")).await,
        "80000\n",
    );
}

#[tokio::test]
async fn an_interpreter_that_cannot_use_the_snapshot_keeps_state_too() {
    let rig = Rig::new();
    let dispatcher = rig
        .real_builder(ApproveAll)
        .env("PYTHONHASHSEED", "1")
        .build()
        .unwrap();
    let mut session = dispatcher
        .session_with(SessionOptions::new().stateful(true))
        .unwrap();
    assert_prints(
        &session
            .run(python("import os; seed = os.environ['PYTHONHASHSEED']"))
            .await
            .unwrap(),
        "",
    );
    assert_prints(
        &session
            .fork()
            .await
            .unwrap()
            .run(python("seed"))
            .await
            .unwrap(),
        "'1'\n",
    );
}

#[tokio::test]
async fn more_sessions_can_be_idle_than_the_pool_has_slots() {
    let rig = Rig::new();
    let dispatcher = dispatcher(&rig);
    let mut sessions = Vec::new();
    for n in 0..1100 {
        let mut session = dispatcher
            .session_with(SessionOptions::new().stateful(true))
            .unwrap();
        assert_prints(&session.run(python(format!("n = {n}"))).await.unwrap(), "");
        sessions.push(session);
    }
    assert_prints(
        &Sandbox::new()
            .python("import os; os.system('echo a | cat | cat')")
            .await,
        "a\n",
    );
    for (n, session) in sessions.iter_mut().enumerate().step_by(50) {
        assert_prints(&session.run(python("n")).await.unwrap(), &format!("{n}\n"));
    }
}

#[tokio::test]
async fn a_task_made_before_any_await_can_be_awaited_later() {
    let mut sandbox = stateful(|_| {});
    let start = "import asyncio, warnings\nwarnings.simplefilter('ignore')\ntask = asyncio.ensure_future(asyncio.sleep(0, 7))";
    assert_prints(&sandbox.python(start).await, "");
    assert_prints(&sandbox.python("await task").await, "7\n");
}

#[tokio::test]
async fn what_a_cell_wrote_to_a_file_that_it_left_open_is_saved() {
    let mut sandbox = stateful(|_| {});
    let code = "text, data = open('a', 'w'), open('b', 'w+b')\ntext.write('1'); data.write(b'2');";
    assert_prints(&sandbox.python(code).await, "");
    let failed = sandbox.python("text.write('3'); 1 / 0").await;
    assert_eq!(failed.exit_code, Some(1));
    assert_prints(&sandbox.bash("cat a b").await, "132");
}
