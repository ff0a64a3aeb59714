"""Two in-process agents for `upkeep.toml`: one checks a checkout, and one files tickets."""

import os
import subprocess
from pathlib import Path

from supervisor import File, Question, RichReply

REPO = Path(os.environ.get("REPO", "."))
LIMIT = 200


def checks(question: Question) -> RichReply:
    """Checks that no source file of the checkout is too long."""
    patterns = ["*.py", "*.js", "*.ts", "*.go", "*.rs", "*.java", "*.c"]
    names = subprocess.check_output(["git", "-C", REPO, "ls-files", "-z", *patterns], text=True)
    paths = [name for name in names.split("\0") if (REPO / name).is_file()]
    sizes = {path: (REPO / path).read_bytes().count(b"\n") for path in paths}
    return RichReply(data=[{"path": p, "lines": n, "passed": n <= LIMIT} for p, n in sizes.items()])


def tickets(question: Question) -> RichReply:
    """Files a ticket, as a Markdown file in the working directory."""
    key = f"TICKET-{len(list(Path().glob('TICKET-*.md'))) + 1}"
    rows = [row for result in question.results.values() for row in result.data or ()]
    text = "\n".join([f"# {question}", "", *(f"- {row}" for row in rows)])
    Path(f"{key}.md").write_text(text, encoding="utf-8")
    return RichReply(
        f"Filed {key}, with {len(rows)} rows.", files=[File(f"{key}.md", text.encode())]
    )
