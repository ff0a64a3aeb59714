"""Who is asking, and by what names the settings may know them."""

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from msgspec import Struct
from msgspec.structs import replace

GROUP = "group:"
_EMAIL = re.compile(r"[^/#:@]+@[^/#:@]+")


def canonical(name: str) -> str:
    """A name as it is compared. People and providers write one email address in several cases."""
    return name.lower() if name.isascii() and _EMAIL.fullmatch(name) else name


class Caller(Struct, frozen=True, omit_defaults=True):
    """As verified at the door. It is stored with each task, so a new field needs a default."""

    id: str = "anonymous"
    """Owns tasks and conversations."""
    name: str = ""
    """Its token's name, or its subject."""
    operator: bool = False
    """Our own process, which no `allow` list keeps out."""
    user: str = ""
    """What its issuer calls it: usually a verified email address."""
    claimed: tuple[str, ...] = ()
    """The groups that its issuer puts it in."""
    placed: tuple[str, ...] = ()
    """The groups that the settings put it in, which may change while its task waits."""

    @property
    def groups(self) -> list[str]:
        return sorted({*self.claimed, *self.placed})

    def placed_in(self, groups: Mapping[str, Iterable[str]]) -> "Caller":
        own = tuple(name for name, members in groups.items() if self.is_among(members))
        return self if own == self.placed else replace(self, placed=own)

    @property
    def label(self) -> str:
        """The name to show to people."""
        return self.user or self._written_id

    @property
    def names(self) -> set[str]:
        """Every entry of an `allow`, `approvers` or readers list that means this caller."""
        own = (self.id, self._written_id, self.name, self.user)
        names = {canonical(name) for name in own if name and not name.startswith(GROUP)}
        return names | {GROUP + group for group in self.claimed + self.placed}

    def is_among(self, listed: Iterable[str]) -> bool:
        return not self.names.isdisjoint(map(canonical, listed))

    @property
    def _written_id(self) -> str:
        # A proxy's user is percent-encoded in the id. A JWT's id, which has a #, is not.
        return self.id if "#" in self.id else unquote(self.id)
