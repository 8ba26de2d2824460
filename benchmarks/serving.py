"""Start, list, load, search, edit, memory and idling."""

import itertools
import json
import statistics
import time
from functools import partial

from benchmarks import peers
from benchmarks.harness import FLOOR, Connection, interleaved, ours, report, timed

STARTS = 21
FIRST_STARTS = 7
# Peers would otherwise ask the package index for a newer version of themselves at each start.
PEER_VARIABLES = {"FASTMCP_CHECK_FOR_UPDATES": "off"}


def start(command, listing="tools/list"):
    with Connection(command, PEER_VARIABLES) as server:
        server.request(listing)
        return time.perf_counter() - server.launched


def measure(scratch, library, typical, queries, with_peers):
    name = typical.parent.name
    others = {peer: [*peers.install(peer, scratch), library] for peer in peers.PEERS if with_peers}
    print(f"Serving {len(list(library.iterdir())):,} skills")

    with Connection(ours(scratch, library)) as server, Connection(FLOOR) as floor:
        report("tools/list", f"{len(json.dumps(server.request('tools/list'))) / 1000:.1f} KB")
        report("First search, with the index to build", f"{timed(server.wait_for_index):.1f} s")
        time.sleep(3)
        requests = itertools.cycle(queries)
        actions = [
            partial(floor.call, "nothing"),
            partial(server.call, "load_skill", skill=name),
            lambda: server.call("search_skills", query=next(requests)),
        ]
        base, load, search = interleaved(actions, max(len(queries), 300))
        report("The floor's call", base, base)
        report("load_skill", load, base)
        report("search_skills", search, base)
        report("Peak memory", f"{server.megabytes():.0f} MB; the floor {floor.megabytes():.0f} MB")
        report(
            "A saved edit is visible after", f"{statistics.median(edit(server, typical, n) for n in range(5)):.2f} s"
        )
        time.sleep(3)
        before = server.cpu_seconds()
        time.sleep(10)
        report("Idle", f"{(server.cpu_seconds() - before) * 10:.1f}% of a core")
        for peer, command in others.items():
            compare(peer, command, name, floor)

    with Connection(ours(scratch, library)) as server:
        server.wait_for_index()
        time.sleep(3)
        server.call("load_skill", skill=name)
        report("Peak memory, in a later run", f"{server.megabytes():.0f} MB")

    samples = [pair for number in range(FIRST_STARTS) for pair in loads_while_indexing(scratch, library, name, number)]
    load, base = [statistics.median(column) for column in zip(*samples, strict=True)]
    report("load_skill, while the index is built", load, base)

    rounds = [
        [start(FLOOR), start(ours(scratch, library)), start(ours(scratch, library, cache=f"empty-{number}"))]
        + [start(command, peers.PEERS[peer].listing) for peer, command in others.items()]
        for number in range(STARTS)
    ]
    medians = [statistics.median(column) for column in zip(*rounds, strict=True)]
    for label, seconds in zip(["the floor", "second time", "empty cache", *others], medians, strict=True):
        report(f"Start to first list: {label}", seconds, medians[0])


def loads_while_indexing(scratch, library, name, number):
    """The seconds of each load, and of the floor's call, in the two seconds after a first start's first list."""
    with Connection(FLOOR) as floor, Connection(ours(scratch, library, cache=f"unused-{number}")) as server:
        floor.request("tools/list")
        server.request("tools/list")
        samples, deadline = [], time.perf_counter() + 2
        while time.perf_counter() < deadline:
            time.sleep(0.05)  # A host leaves gaps between its calls.
            load = timed(partial(server.call, "load_skill", skill=name))
            time.sleep(0.05)
            samples.append((load, timed(partial(floor.call, "nothing"))))
    return samples


def edit(server, main, number):
    mark = f"Edit number {number}."
    time.sleep(0.5)
    main.write_text(f"{main.read_text()}\n{mark}")
    began = time.perf_counter()
    while mark not in server.call("load_skill", skill=main.parent.name):
        time.sleep(0.01)
    return time.perf_counter() - began


def compare(peer, command, name, floor):
    with Connection(command, PEER_VARIABLES) as server:
        size = len(json.dumps(server.request(peers.PEERS[peer].listing)))
        actions = [partial(floor.call, "nothing"), partial(server.request, *peers.PEERS[peer].load(name))]
        base, load = interleaved(actions, 30)
        report(f"{peer}: load", load, base)
        report(f"{peer}: list and peak memory", f"{size / 1000:,.0f} KB, {server.megabytes():.0f} MB")
