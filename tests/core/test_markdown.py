import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from supervisor.core import markdown

LINES = ["text", "", "```", "```py", "````", "~~~", "  ```", "    ```", "``` a `b`", "<!--", "-->"]
BLOCKS = ["<pre>\n\n</pre>", "- ```\n  a\n  ```\n\ntext", "> ```\n"]


def is_closed(text):
    return MarkdownIt().render(f"{text}\n\n# Next").endswith("<h1>Next</h1>\n")


@given(st.lists(st.sampled_from(LINES + BLOCKS)).map("\n".join))
def test_a_block_left_open_is_closed_and_other_text_is_untouched(text):
    assert is_closed(markdown.closed(text)) and markdown.closed(text).startswith(text)
    assert (markdown.closed(text) == text) == is_closed(text)


@pytest.mark.parametrize("text", ["1. Run:\n   ```sh\n   ls", "- ```\n  ls", "<Script>\nx"])
def test_a_block_is_closed_where_it_was_opened(text):
    assert is_closed(markdown.closed(text))


def test_a_table_is_not_swallowed_by_the_text_before_it():
    shown = markdown.render([{"text": "```sql\nSELECT"}, {"data": [{"n": 1}]}])
    assert shown == "```sql\nSELECT\n```\n\n| n |\n| --- |\n| 1 |"


def test_rows_that_are_nearly_all_gaps_are_json_and_not_a_vast_table():
    rows = [dict.fromkeys(map(str, range(100)), 1), *[{}] * 1000]
    assert markdown.render([{"data": rows}]).startswith("```json")
