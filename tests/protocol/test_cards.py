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


def test_a_binding_of_no_known_name_is_tried_as_each_of_ours_unless_a_known_one_is_offered():
    card = read_card({"name": "a", "url": "u", "preferredTransport": "HTTP"})
    assert [way.binding for way in (card.interface, *card.other_interfaces)] == [
        "JSONRPC",
        "HTTP+JSON",
    ]
    offers = [offer("WEBSOCKET", "1.0"), offer("JSONRPC", "0.3", "u")]
    card = read_card({"name": "a", "supportedInterfaces": offers})
    assert (card.interface, card.other_interfaces) == (Interface("u", "JSONRPC", "0.3"), ())


def test_extensions_are_the_uris_that_a_header_can_carry():
    declared = [{"uri": "urn:a"}, {"uri": "urn:b", "required": True}, {"uri": "c\r\nX: y"}, {}]
    card = read_card({"name": "a", "capabilities": {"extensions": declared}})
    assert (card.extensions, card.required_extensions) == (("urn:a", "urn:b"), ("urn:b",))


@pytest.mark.parametrize(("skills", "each"), [(1, 100_000), (100, 1000), (20_000, 5)])
def test_a_huge_card_is_cut_to_a_size_in_which_each_skill_has_its_share(skills, each):
    skill = {"description": "word " * each, "tags": ["tag"] * each, "examples": ["ask me"] * each}
    card = read_card({"name": "n" * 10**6, "description": "d" * 10**6, "skills": [skill] * skills})
    assert len(repr(card)) < 250_000
    assert len(card.skills) == min(skills, 500)
    assert all(skill.description and skill.tags and skill.examples for skill in card.skills)


def test_one_long_skill_among_short_ones_is_whole():
    skills = [{"examples": ["ask me"] * 2000}, *[{"description": "short"}] * 200]
    assert len(read_card({"name": "a", "skills": skills}).skills[0].examples) == 2000
