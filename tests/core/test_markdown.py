from supervisor.core import markdown


def test_a_table_is_not_swallowed_by_the_text_before_it():
    shown = markdown.render([{"text": "```sql\nSELECT"}, {"data": [{"n": 1}]}])
    assert shown == "```sql\nSELECT\n```\n\n| n |\n| --- |\n| 1 |"


def test_rows_that_are_nearly_all_gaps_are_json_and_not_a_vast_table():
    rows = [dict.fromkeys(map(str, range(100)), 1), *[{}] * 1000]
    assert markdown.render([{"data": rows}]).startswith("```json")
