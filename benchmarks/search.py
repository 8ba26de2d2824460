"""Scores search_skills on labelled requests."""

import argparse
import json
import random
import re
import string
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.harness import Connection, ours, report


def language_of(query):
    return "Japanese" if re.search("[ぁ-ヿ]", query) else "Chinese" if re.search("[一-鿿]", query) else "Other"


def with_typos(query):
    """Gives half of the words of five or more letters one slip each, the same in every run."""
    chance = random.Random(query)

    def mistype(match):
        word = match.group()
        if chance.random() < 0.5:
            return word
        position = chance.randrange(len(word) - 1)
        first, second = word[position : position + 2]
        other = chance.choice(string.ascii_lowercase)
        missing, swapped, stray, wrong = second, second + first, first + other + second, other + second
        return word[:position] + chance.choice([missing, swapped, stray, wrong]) + word[position + 2 :]

    return re.sub("[A-Za-z]{5,}", mistype, query)


def rank_of(server, request):
    """Of the first relevant hit, from 1. None if it is not among the first five."""
    hits = re.findall(r"(?m)^- ([\w-]+):", server.call("search_skills", query=request["query"], limit=5))
    wanted = {name.lower().replace("_", "-") for name in request["relevant"]}
    return next((rank for rank, hit in enumerate(hits, 1) if hit.replace("_", "-") in wanted), None)


parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
parser.add_argument("skills", type=Path, help="a folder of skills")
parser.add_argument("queries", type=Path, help='JSON lines, each with a "query" and the "relevant" ids')
parser.add_argument("flags", nargs=argparse.REMAINDER, help="for the server, such as --embeddings MODEL")
options = parser.parse_args()
requests = [json.loads(line) for line in options.queries.read_text(encoding="utf-8").splitlines() if line.strip()]

with tempfile.TemporaryDirectory() as scratch:
    command = ours(Path(scratch), options.skills, *options.flags)
    subprocess.run([command[0], "prepare", *command[2:], "--no-install"], check=True)
    ranks = defaultdict(list)
    with Connection(command) as server:
        server.wait_for_index()
        for request in requests:
            rank = rank_of(server, request)
            for group in ("All", language_of(request["query"])):
                ranks[group].append(rank)
        for request in requests:
            ranks["All, with typing errors"].append(rank_of(server, request | {"query": with_typos(request["query"])}))

print("hit@1 / hit@5, in percent")
for group, found in ranks.items():
    first, among_five = found.count(1) / len(found), 1 - found.count(None) / len(found)
    report(f"{group} ({len(found)})", f"{first * 100:.1f} / {among_five * 100:.1f}")
