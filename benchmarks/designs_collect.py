"""`toprank designs collect` against servers on loopback.

python benchmarks/designs_collect.py speed [SITES]
python benchmarks/designs_collect.py replay DATA     (DATA holds logos/recorded_sites)
"""

import asyncio
import io
import json
import os
import random
import re
import resource
import socket
import sys
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path
from unittest.mock import patch

from aiohttp import web
from PIL import Image

from toprank.designs.api import collect_icons

DELAY_SECONDS = 0.2
os.environ["no_proxy"] = "*"


async def listen(handler, count):
    """Each port is a site of its own."""
    runner = web.ServerRunner(web.Server(handler))
    await runner.setup()
    for _ in range(count):
        await web.TCPSite(runner, "127.0.0.1", 0).start()
    return runner


def write_table(folder, websites):
    (folder / "sites.csv").write_text("\n".join(["website", *websites]), encoding="utf-8")
    return folder / "sites.csv"


@asynccontextmanager
async def slow_sites(folder, count):
    """A table of sites whose every answer takes 200 ms: robots.txt, a redirect, a 50 kB page, and the icon."""
    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 1000, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    bodies = {
        "/robots.txt": b"User-agent: *\nDisallow: /private",
        "/home": b"<link rel=icon href=/icon.png>" + b"<p>Some words about <b>this</b> company.</p>" * 1150,
    }

    async def answer(request):
        await asyncio.sleep(DELAY_SECONDS)
        if request.path == "/icon.png":  # Each site has its own, or all would count as a stock icon.
            icon = io.BytesIO()
            Image.frombytes("RGB", (4, 4), random.Random(request.url.port).randbytes(48)).resize((64, 64), 0).save(
                icon, "PNG"
            )
            return web.Response(body=icon.getvalue())
        if request.path in bodies:
            return web.Response(body=bodies[request.path])
        return web.Response(status=302, headers={"Location": "/home"})

    runner = await listen(answer, count)
    yield write_table(folder, [f"http://{host}:{port}" for host, port in runner.addresses])
    await runner.cleanup()


async def speed(folder, count="3000"):
    async with slow_sites(folder, int(count)) as table:
        command = [Path(sys.executable).with_name("toprank"), "designs", "collect", table, "--out", folder / "out"]
        started = time.perf_counter()
        await (await asyncio.create_subprocess_exec(*command, "--no-wikidata")).wait()
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"wall {time.perf_counter() - started:.0f} s, CPU {used.ru_utime + used.ru_stime:.0f} s")


async def replay(folder, data):
    """Every name resolves to the local server, and every recorded address is rewritten to its port, without TLS."""
    recordings = Path(data) / "logos" / "recorded_sites"
    sites = json.loads((recordings / "responses.json").read_text(encoding="utf-8"))
    # Where http redirects to https at the same path, the later answer stands for both.
    answers = {entry["host_and_path"].replace(":443", ""): entry for entries in sites.values() for entry in entries}

    def local(text):
        return re.sub(r"(?:https?:)?//([\w.-]+)", rf"http://\1:{port}", text)

    async def answer(request):
        entry = answers.get(request.url.raw_host + request.raw_path, {"status": 404})
        page = "".join(entry.get("icon_tags", []))
        body = (recordings / entry["body_file"]).read_bytes() if "body_file" in entry else local(page).encode()
        headers = {"Location": local(entry["location"])} if entry.get("location") else {}
        return web.Response(status=entry["status"], headers=headers, body=body)

    runner = await listen(answer, 1)
    port = runner.addresses[0][1]
    starts = [re.split("[:/]", entries[0]["host_and_path"])[0] for entries in sites.values()]
    table = write_table(folder, [f"http://{host.encode().decode('idna')}:{port}" for host in starts])
    allowed = [f"{address.split('/')[0]}:{port}" for address in answers]
    with patch("socket.getaddrinfo", return_value=[(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", port))]):
        result = await asyncio.to_thread(collect_icons, table, folder / "out", wikidata=False, allow=allowed)
    for site, row in zip(sites, result.rows.itertuples(), strict=True):
        print(f"{site:24} {row.status:8} {(row.icon_url or row.detail).replace(f':{port}', '')}")
    await runner.cleanup()


if __name__ == "__main__":
    task = {"speed": speed, "replay": replay}.get(sys.argv[1] if sys.argv[1:] else "") or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(task(Path(scratch), *sys.argv[2:]))
