import pytest

from protocol.cards import Interface, read_card


def offer(binding, version, url="http://a/"):
    return {"url": url, "protocolBinding": binding, "protocolVersion": version}


@pytest.mark.parametrize(
    ("card", "interface"),
    [
        ({}, Interface("", "JSONRPC", "0.3")),
        ({"url": "u", "protocolVersion": "0.2.1"}, Interface("u", "JSONRPC", "0.3")),
        ({"url": "u", "protocol_version": "1.0"}, Interface("u", "JSONRPC", "1.0")),
        (
            {"url": "u", "protocolVersion": "1.0", "preferredTransport": "REST"},
            Interface("u", "HTTP+JSON"),
        ),
        (
            {
                "url": "g",
                "preferredTransport": "GRPC",
                "additionalInterfaces": [{"url": "u", "transport": "JSONRPC"}],
            },
            Interface("u", "JSONRPC", "0.3"),
        ),
        (
            {
                "supportedInterfaces": [
                    offer("GRPC", "1.0"),
                    offer("JSONRPC", "0.3"),
                    offer("HTTP+JSON", "1.0", "u"),
                ]
            },
            Interface("u", "HTTP+JSON", "1.0"),
        ),
        (
            {"supportedInterfaces": [{**offer("JSONRPC", "1.0", "u"), "tenant": "t"}]},
            Interface("u", tenant="t"),
        ),
    ],
)
def test_the_best_interface_is_found_in_each_shape_of_card(card, interface):
    assert read_card({"name": "a", **card}).interface == interface


@pytest.mark.parametrize(("written", "streams"), [("True", True), ("False", False), (None, False)])
def test_booleans_may_be_strings(written, streams):
    assert read_card({"name": "a", "capabilities": {"streaming": written}}).streaming is streams


def test_nulls_are_absent_and_a_list_of_capabilities_is_skills():
    card = read_card(
        {"name": "a", "skills": None, "capabilities": [{"name": "sum", "examples": None}]}
    )
    assert [(skill.name, skill.examples) for skill in card.skills] == [("sum", ())]


def test_a_card_that_offers_only_grpc_says_so():
    with pytest.raises(ValueError, match="only GRPC"):
        read_card({"name": "a", "supportedInterfaces": [offer("GRPC", "1.0")]})
