"""The names that mean a caller, and those that only look as if they did."""

from supervisor.core.caller import Caller


def test_only_an_ascii_email_address_matches_in_any_case():
    assert Caller("1", user="Kim@Example.com").is_among(["kim@example.com"])
    assert not Caller("1", "Kim").is_among(["kim"])
    assert not Caller("1", user="\N{KELVIN SIGN}im@example.com").is_among(["kim@example.com"])


def test_a_subject_is_never_percent_decoded_into_anothers():
    assert not Caller("iss#%61nn").is_among(["iss#ann"])
