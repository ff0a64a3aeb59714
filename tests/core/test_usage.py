from supervisor.core import usage
from supervisor.core.events import Reply


def total(*metadata):
    return usage.total(Reply("a", metadata=own) for own in metadata)


def test_each_frameworks_spelling_adds_up():
    assert total(
        {"usage": {"input_tokens": 1, "output_tokens": 2}},
        {"usage": {"prompt_tokens": 10.0, "completion_tokens": 20.0, "total_tokens": 30.0}},
        {"adk_usage_metadata": {"promptTokenCount": 100, "totalTokenCount": 300}},
        {"usage": {"inputTokens": 1000}, "agents_usage": {"output_tokens": 2000}},
    ) == {"input_tokens": 1111, "output_tokens": 2022, "total_tokens": 3333}


def test_what_is_no_count_is_left_out():
    wrong = ["many", True, -1, 1e400, 10**400, None, [1]]
    assert total({"usage": "none"}, *({"usage": {"input_tokens": n}} for n in wrong)) == {}
