"""Long decimals in what we send a server.

The SDK would round them to doubles, so each passes through it as a marked string, which our
transports write as the number again. The mark is random and never leaves, so no text can have it.
"""

import re
from typing import Any

from protocol import codec
from protocol.models import new_id
from supervisor.core.nested import with_leaves

MARK = new_id()
_MARKED = re.compile(rf'"{MARK}([-+.0-9eE]+)"'.encode())


def marked(value: Any) -> Any:
    return with_leaves(value, lambda v: MARK + v.literal if isinstance(v, codec.ExactFloat) else v)


def unmarked(body: bytes) -> bytes:
    return _MARKED.sub(rb"\1", body)
