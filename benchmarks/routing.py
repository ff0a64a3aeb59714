"""Scores both routers on labelled questions, and times them.

FOLDER holds clinc150/, mixsnips/ and toole/, each with team.toml, its cards and cases.jsonl.
A third of the cases are kept for reporting: choose any change to the routers with `--tuning`.
"""

import argparse
import json
import time
import tomllib
import zlib
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import mean, quantiles

from protocol.cards import Skill
from supervisor.planning.routing.embeddings import Embedder, EmbeddingRouter
from supervisor.planning.routing.profiles import Profile
from supervisor.planning.routing.router import Router

LEFT_OUT = -1

# Each row's set, and the numbers of agents that its cases have.
ROWS = {
    "clinc150, in scope": ("clinc150", {1}),
    "clinc150, out of scope": ("clinc150", {0}),
    "clinc150, its agent left out": ("clinc150", {LEFT_OUT}),
    "mixsnips": ("mixsnips", {1, 2, 3}),
    "toole, one agent": ("toole", {1}),
    "toole, two agents": ("toole", {2}),
}


def read_cases(folder: Path, tuning: bool = False) -> list[dict]:
    cases = map(json.loads, (folder / "cases.jsonl").read_bytes().splitlines())
    return [case for case in cases if bool(zlib.crc32(case["text"].encode()) % 3) == tuning]


def read_team(folder: Path) -> list[Profile]:
    profiles = []
    for name, agent in tomllib.loads((folder / "team.toml").read_text("utf-8"))["agents"].items():
        card = json.loads((folder / agent["card"]).read_bytes())
        skills = tuple(
            Skill("", s["name"], s["description"], tuple(s["tags"]), tuple(s.get("examples", ())))
            for s in card["skills"]
        )
        profiles.append(Profile(name, card["name"], card["description"], skills))
    return profiles


def measure(
    build: Callable[[Sequence[Profile]], Router], folder: Path, cases: list[dict]
) -> tuple[dict[int, list[bool]], str]:
    """Whether each case got exactly its agents, by their number; and the timings as table cells."""
    profiles = read_team(folder)
    among = {profile.name for profile in profiles}
    start = time.perf_counter()
    router = build(profiles)
    built = time.perf_counter() - start
    results = defaultdict(list)
    times = []
    for case in cases:
        start = time.perf_counter()
        choices = router.choose(case["text"], among)
        times.append((time.perf_counter() - start) * 1000)
        results[len(case["agents"])].append({c.agent for c in choices} == set(case["agents"]))
    for gone in among if any(not case["agents"] for case in cases) else ():
        router = build([profile for profile in profiles if profile.name != gone])
        orphans = (case["text"] for case in cases if case["agents"] == [gone])
        results[LEFT_OUT] += (not router.choose(text, among) for text in orphans)
    slow = quantiles(times, n=100)[-1]
    return results, f"{len(among)} | {built:.2f} s | {mean(times):.2f} ms | {slow:.2f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="an embedding model's hub name or folder")
    parser.add_argument("--tuning", action="store_true", help="score the other two thirds")
    arguments = parser.parse_args()
    routers: dict[str, Callable[[Sequence[Profile]], Router]] = {
        "words": Router,
        "embeddings": partial(EmbeddingRouter, embedder=Embedder(arguments.model)),
    }
    runs = {
        (router, folder.name): measure(build, folder, read_cases(folder, arguments.tuning))
        for router, build in routers.items()
        for folder in (arguments.folder / name for name in dict(ROWS.values()))
    }
    print("| Set | Cases | Words | Embeddings |\n| --- | --- | --- | --- |")
    for row, (name, sizes) in ROWS.items():
        hits = [[hit for n in sizes for hit in runs[router, name][0][n]] for router in routers]
        print(f"| {row} | {len(hits[0])} | {mean(hits[0]):.3f} | {mean(hits[1]):.3f} |")
    print("\n| Router | Set | Agents | Build | Question, mean | 99th percentile |")
    print("| --- " * 6 + "|")
    for (router, name), (_, timings) in runs.items():
        print(f"| {router} | {name} | {timings} |")


if __name__ == "__main__":
    main()
