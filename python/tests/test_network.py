"""The list of destinations, from Python."""

import http.server
import threading
from pathlib import Path

import pytest

import fumehood


def test_a_dispatcher_or_a_session_lists_destinations(monkeypatch):
    Path("answer").write_text("42")
    monkeypatch.setenv("KEY", "the-value")
    asked = []
    with http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        place = f"127.0.0.1:{server.server_port}"
        network = {"allow": [place], "secrets": {"KEY": place}, "block": {"received": "1MB"}}
        dispatcher = fumehood.Dispatcher(lambda request: asked.append(request) or True, network=network)
        for own, expected in [(None, "42"), ({}, ""), ({"allow": [f"GET {place}/answer"]}, "42")]:
            with dispatcher.session(network=own) as session:
                assert session.run(f"curl -s {place}/answer", "bash").stdout == expected
        server.shutdown()
    assert [it.network for it in asked] == [[place], [], [f"GET {place}/answer"]]
    assert asked[0].secrets == {"KEY": place}


def test_a_url_in_the_place_of_a_host_is_refused():
    with pytest.raises(fumehood.ConfigError, match="without a scheme"):
        fumehood.Dispatcher(fumehood.approve_all, network={"allow": ["https://api.test"]})
