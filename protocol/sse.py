"""An incremental decoder for server-sent events, and for the NDJSON that some agents send."""

from protocol import codec
from protocol.errors import InvalidAgentResponse


class Decoder:
    """Bytes in, each event's data out. It stays in bytes, so a split character is no matter."""

    def __init__(self, max_event: int) -> None:
        self.last_id = ""
        """The id of the last whole event."""
        self.torn = False
        """Whether the stream ended in the middle of an event, which was discarded."""
        self._max_event = max_event
        self._id = b""
        self._line = bytearray()
        self._data: list[bytes] = []
        self._size = 0
        self._after_cr = False

    def feed(self, received: bytes) -> list[bytes]:
        """The data of each event that these bytes finish.

        Raises:
            InvalidAgentResponse: an event is over the size limit.
        """
        if not received:
            return []
        if self._after_cr:
            received = received.removeprefix(b"\n")
        self._after_cr = received.endswith(b"\r")
        lines = received.splitlines()
        if not (self._line or self._data or self._id or any(lines[1::2])):
            # Most reads are whole events, each one line of data and a blank one.
            events = [line[6:] for line in lines[::2] if line[:6] == b"data: "]
            if 2 * len(events) == len(lines) and len(received) <= self._max_event:
                return events
        rest = lines.pop() if lines and not received.endswith((b"\n", b"\r")) else b""
        if self._line and lines:
            lines[0] = b"".join((self._line, lines[0]))
            self._line.clear()
        self._line += rest
        events = self._read(lines)
        self._check(self._size + len(self._line))
        return events

    def close(self) -> list[bytes]:
        """The last event, if it lacks nothing but its blank line."""
        began, last_id = bool(self._data) or bytes(self._line[:1]) not in (b"", b":"), self.last_id
        events = self.feed(b"\n\n\n")
        self.torn = began and not (events and all(map(_is_whole, events)))
        if self.torn:
            self.last_id = last_id
        return [event for event in events if _is_whole(event)]

    def _read(self, lines: list[bytes]) -> list[bytes]:
        events = []
        for line in lines:
            if not line:
                if self._data:
                    self._check(self._size)
                    events.append(b"\n".join(self._data))
                    self._data, self._size = [], 0
                    if self._id:
                        self.last_id = self._id.decode(errors="replace")
            elif line.startswith(b"data:"):
                self._data.append(line[6:] if line.startswith(b"data: ") else line[5:])
                self._size += len(line)
            elif line.startswith(b"id:"):
                self._id = line[3:].strip()
            elif line.startswith(b"{"):
                self._check(len(line))
                events.append(line)
            elif line.startswith(b"\xef\xbb\xbf"):
                events += self._read([line.lstrip(b"\xef\xbb\xbf")])
        return events

    def _check(self, size: int) -> None:
        if size > self._max_event:
            raise InvalidAgentResponse(f"sent an event over the limit of {self._max_event} bytes")


def _is_whole(data: bytes) -> bool:
    """Only the JSON itself tells where it ends, when closing the connection ends the stream."""
    if not data.lstrip().startswith(b"{"):
        return bool(data.strip())
    try:
        codec.loads(data)
    except ValueError:
        return False
    return True
