"""Who is asking, and by what names the settings may know them."""

from collections.abc import Iterable
from urllib.parse import unquote

from msgspec import Struct


class Caller(Struct, frozen=True, omit_defaults=True):
    """As verified at the door. It is stored with each task, so a new field needs a default."""

    id: str = "anonymous"
    """Owns tasks and conversations."""
    name: str = ""
    """What an `allow` list may name, besides the id."""
    operator: bool = False
    """Our own process, which no `allow` list keeps out."""

    @property
    def names(self) -> set[str]:
        """Every entry of an `allow` or `approvers` list that means this caller."""
        # A proxy's user is percent-encoded in the id. A JWT's id, which has a #, is not.
        return {self.id, self.name, self.id if "#" in self.id else unquote(self.id)} - {""}

    def is_among(self, listed: Iterable[str]) -> bool:
        return not self.names.isdisjoint(listed)
