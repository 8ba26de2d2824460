"""The skills to measure on: a copy of a given folder's, or generated ones. One folder each, as every peer can read."""

import os
import random
from pathlib import Path

from benchmarks.harness import write_skill


def copy_of(source: Path, target: Path) -> None:
    for number, main in enumerate(sorted(source.rglob("SKILL.md"))):
        folder = target / main.parent.name
        folder = folder.with_name(f"{folder.name}-{number}") if folder.exists() else folder
        folder.mkdir(parents=True)
        (folder / "SKILL.md").write_bytes(main.read_bytes())


def generate(target: Path, number: int) -> list[str]:
    """Words with a natural spread of frequencies, in texts of a usual length. Returns requests for them."""
    chance = random.Random(0)
    words = ["".join(chance.choices("etaoinshrdlcumwfgp", k=chance.randint(3, 9))) for _ in range(20_000)]
    weights = [1 / rank for rank in range(1, len(words) + 1)]

    def text(length):
        return " ".join(chance.choices(words, weights, k=length))

    for index in range(number):
        name = f"{chance.choice(words)}-{index}"
        write_skill(target / name, {"SKILL.md": f"---\nname: {name}\ndescription: {text(45)}\n---\n{text(1300)}\n"})
    return [text(20) for _ in range(300)]


def age(folder: Path) -> None:
    """Files that were written a moment ago are never cached, unlike those of a real library."""
    for main in folder.glob("*/SKILL.md"):
        os.utime(main, (1e9, 1e9))


def typical(folder: Path) -> Path:
    """A SKILL.md of the median size."""
    mains = sorted(folder.glob("*/SKILL.md"), key=lambda main: main.stat().st_size)
    return next(main for main in mains[len(mains) // 2 :] if f"name: {main.parent.name}\n" in main.read_text())
