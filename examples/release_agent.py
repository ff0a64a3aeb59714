"""Asks for a form, then drafts release notes from a checkout's commits. On the official SDK."""

import checkout
import sdk_server
from a2a.helpers import new_data_part, new_raw_part, new_text_part
from a2a.server.agent_execution import RequestContext
from a2a.server.tasks import TaskUpdater

FORM = {
    "user_input": True,
    "input_title": "Release notes",
    "input_fields": [
        {
            "field_name": "version",
            "field_description": "Such as 1.2.0",
            "field_type": "text",
            "required": True,
        },
        {
            "field_name": "changes",
            "field_description": "How many to list",
            "field_type": "select",
            "field_values": ["5", "10", "25"],
            "required": True,
        },
        {"field_name": "credit", "field_description": "Name each author", "field_type": "boolean"},
    ],
}


async def draft(context: RequestContext, task: TaskUpdater) -> None:
    lines = (line.partition(":") for line in context.get_user_input().splitlines())
    values = {name.strip().lower(): value.strip() for name, _, value in lines}
    if not values.get("version"):
        question = [new_text_part("Which release is this?"), new_data_part(FORM)]
        await task.requires_input(task.new_agent_message(question))
        return
    count = values["changes"] if values.get("changes", "").isdecimal() else "10"
    style = "- %s (%an)" if values.get("credit", "").lower() in ("true", "yes") else "- %s"
    notes = f"### {values['version']}\n\n" + await checkout.git(
        "log", f"-{count}", f"--format={style}"
    )
    file = new_raw_part(notes.encode(), media_type="text/markdown", filename="release-notes.md")
    await task.add_artifact([new_text_part(notes), file], name="notes")
    await task.complete()


sdk_server.serve(
    draft,
    "release",
    "Drafts release notes for a version, after asking which.",
    ["Draft the release notes", "Write a changelog for the next version"],
)
