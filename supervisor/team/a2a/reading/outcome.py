"""What a call came to, once its reader is done."""

from protocol.models import WAITING, State, text_of
from supervisor.team.a2a.reading import quirks
from supervisor.team.a2a.reading.reader import ReplyReader
from supervisor.team.call import Asks, Failure, Outcome


def outcome_of(reader: ReplyReader, agent: str) -> Outcome:
    if reader.state in WAITING:
        shown = quirks.plain_question(reader.closing)
        if not text_of(shown):
            need = "more input" if reader.state == State.INPUT_REQUIRED else "authorisation"
            shown = [{"text": reader.reply().text or f"{agent} needs {need}."}, *shown]
        return Asks(reader.state, reader.closing or shown, shown, list(reader.artifacts.values()))
    if reader.state == State.COMPLETED:
        return reader.reply()
    label, said = reader.state.label, reader.reason()
    if reader.state == State.FAILED:
        return Failure(said or "it failed and gave no reason")
    return Failure(f"{label}: {said}" if said else label, reader.state == State.REJECTED)
