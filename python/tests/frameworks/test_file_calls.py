"""The operations behind the frameworks' file tools, which are recorded and not approved."""

import errno
import hashlib
import os
from pathlib import Path

import pytest

import fumehood
from fumehood._adapters.files import Files
from support import open_session, records


def changes_to(files, path):
    yield files.write(path, "new")
    yield files.remove(path)
    yield files.rename(path, "moved")
    yield files.rename("free", path)
    yield files.set_mode(path, 0o600)


def test_each_call_is_recorded_and_the_next_approver_is_told():
    asked = []
    with open_session(lambda request: asked.append(request) or True) as session:
        files = Files(session)
        files.write("/app/a.py", "print(1)").now()
        files.rename("/app/a.py", "/app/b.py").now()
        assert files.read("/app/b.py").now() == b"print(1)"
        assert [entry.path for entry in files.entries("/app").now().items] == ["b.py"]
        assert asked == []
        assert session.run("python /app/b.py", "sh").stdout == "1\n"
    digest = hashlib.sha256(b"print(1)").hexdigest()
    assert [(it["name"], it["sha256"]) for it in records("upload") + records("download")] == [
        ("/app/a.py", digest),
        ("/app/b.py", digest),
    ]
    assert [(it["operation"], it.get("argument")) for it in records("file")] == [
        ("rename", "/app/b.py"),
        ("list", None),
    ]
    assert "without review, most recently `/app/b.py`, `/app/a.py`" in asked[0].prompt()


def test_they_reach_no_more_than_a_block_does(tmp_path):
    for name in ("work/.env", "work/locked/a", "work/free", "outside", "data/a"):
        Path(name).parent.mkdir(exist_ok=True, parents=True)
        Path(name).write_text("secret")
    Path("work/link").symlink_to(tmp_path / "outside")
    before = {path: path.read_text() for path in Path().glob("[wod]*/**/*") if path.is_file()}
    settings = {"hide": [".env"], "read_only": ["locked"], "mounts": ["data:/data"], "tripwires": ["/etc/keys"]}
    with open_session(work_dir="work", **settings) as session:
        files = Files(session)
        for path in (".env", "link", "../outside", str(tmp_path / "outside"), "/etc/keys", "a\0b"):
            with pytest.raises(OSError):
                files.read(path).now()
        for path in (".env", "locked/a", "/data/a", "/usr/bin/python3.13", "/etc/keys"):
            for change in changes_to(files, path):
                with pytest.raises(OSError):
                    change.now()
        for path in ("/", "/workspace", "/mnt", "/mnt/data/", ".", "locked"):
            with pytest.raises(OSError):
                files.remove(path).now()
        names = [entry.path for entry in files.entries(".", recursive=True).now().items]
        assert names == ["free", "link", "locked", "locked/a"]
        assert [line.path for line in files.search(".", [".env", "link", "free"], "secret").now().items] == ["free"]
        files.link("made", "../../outside").now()
    assert not Path("work/made").resolve().is_file()
    assert {path: path.read_text() for path in before} == before


def test_in_review_mode_they_change_only_the_overlay():
    Path("work/d").mkdir(parents=True)
    for name in ("work/a", "work/d/b"):
        Path(name).write_text("old\n")
    with open_session(work_dir="work", review=True) as session:
        files = Files(session)
        files.rename("a", "c").now()
        files.remove("d").now()
        assert [(it.path, it.kind) for it in session.changes()] == [
            ("a", "deleted"),
            ("c", "added"),
            ("d/b", "deleted"),
        ]
    assert sorted(os.listdir("work")) == ["a", "d"]


def test_they_are_bounded_and_stop_at_a_halt():
    with open_session(limits={"disk": "1MiB"}, budget={"consecutive_failures": 1}) as session:
        files = Files(session)
        files.write("small", "a\n" * 20_000).now()
        calls = {
            errno.ENOSPC: files.write("large", bytes(2 << 20)),
            errno.EFBIG: files.read("small", 100),
            errno.EINVAL: files.stat("a/" * 3000),
        }
        for number, call in calls.items():
            with pytest.raises(OSError) as raised:
                call.now()
            assert raised.value.errno == number
        found = files.search(".", ["small"], "a").now()
        assert (len(found.items), found.is_partial) == (10_000, True)
        session.run("1 / 0")
        with pytest.raises(fumehood.HaltedError):
            files.remove("small").now()
        assert files.stat("small").now().size == 40_000


def test_on_docker_they_serve_the_work_directory_and_whole_files_elsewhere(docker_image):
    with open_session(backend="docker", docker={"image": docker_image}) as session:
        files = Files(session)
        files.write("/workspace/d/a", "1").now()
        files.write("/tmp/b", "2").now()
        assert session.run("cat d/a /tmp/b; ln -s /tmp/b link; mkdir e", "sh").stdout == "12"
        assert [entry.path for entry in files.entries("/workspace").now().items] == ["d", "e", "link"]
        assert files.read("/tmp/b").now() == b"2"
        with pytest.raises(FileNotFoundError):
            files.read("/tmp/missing").now()
        for call in (files.entries("/tmp"), files.make_directory("/tmp/c"), files.write("link", "3")):
            with pytest.raises(OSError):
                call.now()
