import pytest
from markdown_it import MarkdownIt

from supervisor.core.links import kept_apart

USES = [
    "[the report][1] and [1], [1][] or ![a chart][1]",
    "[![a chart][1]][1], [1](/inline), [1][2] and [2][1]",
    "- As [1]: it says\n\n> [ 1 ]",
    "`a[1]`, ``b[1]``, \\[1] and\n\n    c[1]\n\n```\n[1]: /code\n```\r\n[1]",
    "[1_2] is taken, and [1] is not",
]


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("targets", ["ab", "aba", "-b", "a-", "abc-"])
def test_texts_show_together_as_each_does_alone(use, targets):
    texts = [f"{use}\n\n" + f"[1]: /{to}\n[2]:\n/{to}2\n" * (to != "-") for to in targets]
    render = MarkdownIt().render
    together = render("\n\n---\n\n".join(kept_apart(texts)))
    assert together == "<hr />\n".join(map(render, texts))


def test_footnotes_are_kept_apart_too():
    first, second = (f"So[^1][^2].\n\n[^1]: {words}\n" for words in ("Says Ada", "Says Bob"))
    assert kept_apart([first, second]) == [first, "So[^1_2][^2].\n\n[^1_2]: Says Bob\n"]


@pytest.mark.parametrize(
    "texts",
    [
        ["[1]\n\n[1]: /a", "[2]\n\n[2]: /b, and `c[1]`"],
        ["[1]\n\n[1]: /a", "See [1]\n\n[1]: /a"],
        ["[status]: ok", "[status]: failed"],
        ["[1]: Smith and Jones", "[1]: Brown and Green"],
    ],
)
def test_texts_whose_links_do_not_collide_are_unchanged(texts):
    assert kept_apart(texts) == texts
