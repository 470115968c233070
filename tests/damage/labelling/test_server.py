import io
import re
import socket
from types import SimpleNamespace

import httpx2
import pandas as pd
import psutil
import pytest

from tests.damage.labelling.served import saved
from toprank.damage.labelling import links
from toprank.damage.labelling.saved_arguments import load_arguments, save_arguments
from toprank.damage.labels.files import LabelOptions
from toprank.errors import InputError


def test_the_server_answers_only_its_own_link_about_these_footprints(town, server):
    with httpx2.Client(base_url=server.link, trust_env=False, timeout=30) as client:
        call = {"edition": re.search(r'"edition": "(\w+)"', client.get("").text)[1], "tab": "t", "auditing": False}
        card = {"row": 0, "version": 0, "blind": False}
        label = call | {
            "card": card,
            "grade": "destroyed",
            "source": "imagery",
            "chosen_by": "map",
            "labeller": "",
            "token": "one",
        }

        def status(body=label, path="api/answer", **headers):
            return client.post(path, json=body, headers=headers).status_code

        listening = [each for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
        assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
        root = f"http://127.0.0.1:{server.port}"
        for start in (root, f"{root}/mistyped", f"{root}/é"):
            for path in (
                "/",
                "/labels.csv",
                "/overview.jpg",
                "/run/report.html",
                f"/map/{call['edition']}/outlines/0/0",
            ):
                assert client.get(start + path, follow_redirects=True).status_code == 403
            assert status(path=f"{start}/api/answer") == 403
        assert [status(Origin=origin) for origin in ("null", "http://localhost")] == [403] * 2
        assert status(**{"Content-Type": "text/plain"}) == 415
        assert status(label | {"labeller": "x" * 20_000}) == 413
        assert status(label | {"edition": "other footprints"}) == 409
        faults = [{"card": card | {"row": row}} for row in (-1, 10**6, True)]
        for fault in (*faults, {"card": 1}, {"grade": "2"}, {"source": "rumour"}, {"chosen_by": "file"}):
            assert status(label | fault) == 400
        assert client.get("run/labels.sqlite").status_code == 403
        assert pd.read_csv(io.StringIO(client.get("labels.csv").text)).empty
        assert status(Origin=root) == 200
        assert client.get("labels.gpkg").content.startswith(b"SQLite")

        assert status(call | {"size": 20}, "api/audit") == 200
        member = client.post("api/next", json=call | {"auditing": True, "holding": [], "labeller": "me"}).json()
        assert client.post("api/building", json=call | {"row": member["row"]}).json()["rank"] is None

        # Whether or not the server has noticed the new footprints yet, an old tab's row is its old building.
        town.rank(buildings=town.footprints[::-1])
        accepted = status(label | {"card": card | {"row": 1}, "token": "two"}) == 200
        assert list(saved(town.run)) == town.footprints["id"][: 1 + accepted].tolist()
    token = server.link.split("/")[-2].encode()
    assert not any(token in path.read_bytes() for path in town.run.rglob("*") if path.is_file())


def test_a_taken_port_is_named(town, toprank):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = toprank("damage", "label", town.run, "--no-browser", "--port", taken.getsockname()[1], timeout=120)
    assert done.returncode
    assert "Give another --port" in done.stderr


def test_a_shared_page_has_a_link_for_each_interface_that_is_up(monkeypatch):
    interfaces = {"lo": "127.0.0.1", "wifi": "127.0.0.2", "unplugged": "127.0.0.3"}
    entries = {name: [SimpleNamespace(family=socket.AF_INET, address=address)] for name, address in interfaces.items()}
    monkeypatch.setattr(psutil, "net_if_addrs", lambda: entries)
    monkeypatch.setattr(
        psutil, "net_if_stats", lambda: {name: SimpleNamespace(isup=name != "unplugged") for name in entries}
    )
    assert links.addresses(links.EVERY_INTERFACE) == ["127.0.0.1", "127.0.0.2"]


def test_arguments_with_a_signature_are_not_kept(tmp_path):
    save_arguments(tmp_path, LabelOptions(labels="http://127.0.0.1/labels.csv?signature=secret"))
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*.zip"))
    with pytest.raises(InputError, match="rank` again"):
        load_arguments(tmp_path)
