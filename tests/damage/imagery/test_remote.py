import json
import pickle
import shutil
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from urllib.parse import quote

import numpy as np
import pandas as pd
import pytest
from affine import Affine
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from toprank import ToprankError
from toprank.damage.features import BuildingFeatures
from toprank.damage.imagery.reader import PixelQuality
from toprank.damage.sources import web
from toprank.damage.sources.addresses import without_secrets
from toprank.damage.sources.remote_file import RemoteFile, current_version
from toprank.io.files import user_cache


@pytest.fixture
def cog(village, server):
    village.write(server.folder / "post.tif", village.post, driver="COG", blocksize=128)
    return f"{server.url}/post.tif"


def times_fetched(server, name="post.tif"):
    return np.bincount(np.concatenate([request.sent for request in server.asked_for(name)]).astype(int))


@pytest.mark.parametrize(
    "address",
    [
        "https://host/a.tif?X-Amz-Signature=secret",
        "https://me:secret@host/a.tif",
        "ftp://me:p@secret@host/a.tif",
        "/vsicurl/https://host/a.tif?sig=secret",
        "/vsicurl?cookie=secret&url=https://host/a.tif",
        "/vsicurl?url=https://host/a.tif&header.Authorization=Bearer secret",
        f"/vsicurl?url={quote('https://me:secret@host/a.tif?token=secret', safe='')}",
        "/vsizip//vsicurl?header.key=secret&url=https://host/a.tif",
    ],
)
def test_names_hold_no_secret(address):
    for text in (address, f"Cannot read {address}"):
        assert "secret" not in without_secrets(text)
        assert without_secrets(text).endswith("://host/a.tif")


def test_an_address_with_spaces_holds_no_secret():
    assert without_secrets("https://host/my town.tif?name=my town&sig=secret") == "https://host/my town.tif"


@pytest.mark.parametrize("argument", ["buildings", "area", "cloud_mask"])
def test_a_vector_file_given_as_an_address_is_refused_without_its_secret(load, server, argument):
    with pytest.raises(ToprankError, match=r"town\.gpkg") as refusal:
        load(**{argument: server.url.replace("//", "//me:secret@") + "/town.gpkg"})
    assert "secret" not in str(refusal.value)


def test_keys_reach_the_server_and_nothing_else(toprank, village, server, cog, tmp_path):
    village.write(server.folder / "pre.tif", village.pre, driver="COG")
    server.fault = lambda request: None if "secret" in request.query + request.headers.get("Cookie", "") else 403
    remote = ["--pre", f"/vsicurl?cookie=id%3Dsecret&url={server.url}/pre.tif", "--post", f"{cog}?Signature=secret"]
    done = toprank("damage", "rank", *remote, "--buildings", village.files.buildings, "--out", tmp_path)
    assert village.agreement(pd.read_csv(tmp_path / "buildings.csv", index_col="id")) > 0.98
    assert "secret" not in done.stdout + done.stderr
    assert not any(b"secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert {request.path for request in server.requests} == {"pre.tif", "post.tif"}
    assert times_fetched(server).max() == 1
    assert "MB of imagery" in done.stderr
    assert f"{cog}#" in BuildingFeatures.open(tmp_path).scene.to_json()


@pytest.mark.parametrize(
    "form", ["{}/none.tif?sig=", "{}/text.tif?sig=", "{}/none.json?sig=", "/vsicurl?url={}/text.tif&cookie="]
)
def test_errors_hold_no_secret(load, server, form):
    (server.folder / "text.tif").write_text("no picture")
    post = form.format(server.url) + "hunter2"
    with pytest.raises(ToprankError) as raised:
        load(post=post)
    assert "hunter2" not in "".join(traceback.format_exception(raised.value))


def test_a_download_resumes_under_a_renewed_signature(village, load, server, cog, monkeypatch):
    monkeypatch.setattr("toprank.damage.sources.remote_file._MAX_PIECE_BYTES", 50_000)
    server.fault = lambda request: 403 if "old" in request.query and len(server.requests) > 6 else None
    with pytest.raises(ToprankError, match="signature has not expired"):
        load(post=f"{cog}?X-Amz-Signature=old")
    loaded = load(post=f"{cog}?X-Amz-Signature=new")
    np.testing.assert_array_equal(loaded.read()[0], village.post)
    assert times_fetched(server)[16_384:].max() == 1
    assert loaded.scene.to_json() == load(post=f"{cog}?X-Amz-Signature=newer").scene.to_json()


def test_what_was_fetched_works_offline_and_a_replaced_file_is_read_again(village, load, server, cog):
    load(post=cog).read()
    server.fault = lambda request: 503
    np.testing.assert_array_equal(load(post=cog).read()[0], village.post)
    server.fault = lambda request: None
    village.write(server.folder / "post.tif", village.post[:, ::-1], driver="COG")
    np.testing.assert_array_equal(load(post=cog).read()[0], village.post[:, ::-1])


def test_files_that_only_their_queries_tell_apart_stay_apart(village, load, server):
    for name in ("pre", "post"):
        village.write(server.folder / f"{name}.tif", getattr(village, name))
    server.fault = lambda request: (302, {"Location": f"/{request.query[6:]}.tif"}) if request.query else None
    loaded = load(pre=f"{server.url}/download?token=pre", post=f"{server.url}/download?token=post")
    np.testing.assert_array_equal(
        [loaded.read(each)[0] for each in loaded.pre + loaded.post], [village.pre, village.post]
    )


def test_a_worker_with_no_cache_can_read_but_never_reads_another_version(village, load, server, cog):
    server.fault = lambda request: None if request.query else 403
    loaded = load(post=f"{cog}?sig=secret")
    shutil.rmtree(user_cache() / "remote")
    np.testing.assert_array_equal(loaded.read(pickle.loads(pickle.dumps(loaded.post[0])))[0], village.post)
    shutil.rmtree(user_cache() / "remote")
    village.write(server.folder / "post.tif", village.pre, driver="COG", blocksize=128)
    assert (loaded.read()[1] == PixelQuality.UNREADABLE).all()


def test_bytes_that_cannot_be_fetched_are_unreadable_not_black(village, load, server, cog):
    loaded = load(post=cog, buildings=village.buildings[:1])
    server.fault = lambda request: 500
    pixels, quality = loaded.read()
    assert set(np.unique(quality)) == {PixelQuality.SEEN, PixelQuality.UNREADABLE}
    assert (pixels == village.post)[:, quality == PixelQuality.SEEN].all()


@pytest.mark.parametrize("fault", [429, 500, "cut", "slow", "no ranges"])
def test_a_poor_connection(village, load, server, cog, monkeypatch, fault):
    monkeypatch.setattr(web, "TIMEOUT_SECONDS", 0.5)
    turns = count()
    server.takes_ranges = fault != "no ranges"
    server.fault = lambda request: fault if server.takes_ranges and next(turns) in (0, 2, 3) else None
    np.testing.assert_array_equal(load(post=cog).read()[0], village.post)
    assert fault != "cut" or times_fetched(server)[16_384:].max() == 1


def test_retry_after_is_obeyed(server):
    url = server.put("a.json", {"a": 1})
    server.fault = lambda request: (429, {"Retry-After": "1"}) if len(server.requests) == 1 else None
    assert web.fetch(url).content == {"a": 1}
    assert server.requests[1].time - server.requests[0].time >= 1
    server.fault = lambda request: (429, {"Retry-After": "3600"})
    with pytest.raises(ToprankError, match="60 minutes"):
        web.fetch(f"{url}?other")


def test_public_s3_needs_no_credentials(village, load, server):
    village.write(server.folder / "bucket/post.tif", village.post, driver="COG")
    np.testing.assert_array_equal(load(post="s3://bucket/post.tif").read()[0], village.post)
    assert not any("Authorization" in request.headers for request in server.requests)


def test_a_remote_file_that_needs_its_sidecars_still_opens(village, server):
    village.write(server.folder / "plain.tif", village.post, profile="BASELINE")
    # In a process of its own, since GDAL holds the interpreter's lock while it waits for the server.
    script = f"""
from toprank.damage.imagery.catalogue import Delivery, Expander, describe
print(describe([Delivery("post", ["{server.url}/plain.tif"])], Expander(None), None).scene.acquisitions[0].pixel_size)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60).strip() == "0.5"


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 210_000), st.integers(0, 60_000)), max_size=12))
def test_any_reads_from_many_threads_give_the_file_and_fetch_nothing_twice(server, reads):
    name, content = f"{len(server.requests)}.bin", np.random.default_rng(0).bytes(200_000)
    (server.folder / name).write_bytes(content)
    file = RemoteFile.open(f"{server.url}/{name}", current_version(f"{server.url}/{name}"))
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda read: file.read(read[0], sum(read)), reads))
    assert got == [content[start : start + size] for start, size in reads]
    assert times_fetched(server, f"{name}").max() == 1


def halves_as_items(village, server):
    items = []
    for left in (0, 384):
        at = village.transform @ Affine.translation(left, 0)
        pixels = village.post[[2, 1, 0, 1], :, left : left + 384].astype("uint16")
        village.write(server.folder / f"moved/{left}.tif", pixels, transform=at)
        bands = [{"common_name": name} for name in ("blue", "green", "red", "nir")]
        assets = {
            "thumbnail": {"href": "a.png"},
            "all": {"href": f"./{left}.tif", "roles": ["data"], "eo:bands": bands},
        }
        properties = {"datetime": "2030-06-14T08:00:00Z"}
        items.append({"type": "Feature", "id": f"a.{left}", "properties": properties, "assets": assets})
    return items


@pytest.mark.parametrize("form", ["pages", "posted pages", "catalog", "api", "items with dots", "local pages"])
def test_stac_in_every_form(village, load, server, form):
    items = halves_as_items(village, server)

    def page(features, **following):
        return {
            "type": "FeatureCollection",
            "features": features,
            "links": [{"rel": "next", **following}] * bool(following),
        }

    def catalog(*links):
        return {
            "type": "Catalog",
            "stac_version": "1.1.0",
            "links": [{"rel": rel, "href": href} for rel, href in links],
        }

    for item in items:
        server.put(f"moved/{item['id']}", item)
    server.put("moved/first.json", page(items[:1], href="empty.json"))
    server.put("moved/empty.json", page([], href="last.json"))
    server.put("moved/last.json", page(items[1:]))
    server.put("moved/posted.json", page(items[:1], href="more", method="POST", body={"page": 2}))
    server.routes["moved/more"] = lambda request: page(items[json.loads(request.body)["page"] - 1 :])
    server.put("moved/catalog.json", catalog(("child", "./child.json"), ("item", "a.0")))
    server.put("moved/child.json", catalog(("item", "a.384"), ("child", "catalog.json")))
    server.put("moved/api", catalog(("search", "first.json")))
    server.fault = lambda request: None if "/" in request.path else (302, {"Location": f"/moved/{request.path}"})
    names = {"pages": ["first.json"], "posted pages": ["posted.json"], "catalog": ["catalog.json"], "api": ["api"]}
    post = [f"{server.url}/{name}" for name in names.get(form, ["a.0", "a.384"])]
    loaded = load(post=server.folder / "moved/first.json" if form == "local pages" else post)
    np.testing.assert_array_equal(loaded.read()[0], village.post)
    assert [each.date for each in loaded.post] == ["2030-06-14"]


def test_a_missing_page_is_an_error_and_a_remote_item_cannot_name_a_local_file(village, load, server):
    first, second = halves_as_items(village, server)
    page = {"features": [first], "links": [{"rel": "next", "href": "gone.json"}]}
    with pytest.raises(ToprankError, match=r"gone\.json: HTTP 404"):
        load(post=server.put("moved/page.json", page))
    second["assets"]["all"]["href"] = village.files.post.as_uri()
    with pytest.raises(ToprankError, match="not a web address"):
        load(post=server.put("item.json", second))
