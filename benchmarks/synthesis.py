"""Measures both kinds of error of the check on a model's synthesis.

Each reply in data/syntheses.jsonl has four model-written retellings. It is paired with every other
reply of its part, and the synthesis is that retelling, or nothing, beside the other's close one.
The last 16 are kept for reporting: choose any change to the check with `--tuning`.
"""

import argparse
import json
from itertools import permutations
from pathlib import Path
from statistics import mean

from supervisor.planning.check import left_out

KINDS = {
    "": "Leaves it out",
    "named": "Only names the agent",
    "close": "Retells it closely",
    "loose": "Retells it loosely",
    "foreign": "Retells it in another language",
}


def is_added(own: dict, other: dict, kind: str) -> bool:
    replies = {case["agent"]: case["reply"] for case in (own, other)}
    synthesis = f"{other['close']} {own.get(kind, '')}"
    return own["agent"] in left_out(synthesis, replies, f"{other['question']} {own['question']}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use all but the last 16")
    lines = (Path(__file__).parent / "data/syntheses.jsonl").read_bytes().splitlines()
    cases = [
        json.loads(line) for line in (lines[:-16] if parser.parse_args().tuning else lines[-16:])
    ]
    print(f"| The synthesis | Reply added, of {len(cases)} replies in pairs |\n| --- | --- |")
    for kind, label in KINDS.items():
        share = mean(is_added(own, other, kind) for own, other in permutations(cases, 2))
        print(f"| {label} | {share:.2f} |")


if __name__ == "__main__":
    main()
