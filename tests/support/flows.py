"""A short workflow, in-process agents for its steps, and how those ended."""

from supervisor import RichReply


def flow(*steps, **more):
    return {"workflows": {"w": {"steps": list(steps), **more}}}


def giving(value):
    async def agent(question):
        return RichReply(data=value)

    return agent


async def echo(question):
    return str(question)


async def broken(question):
    raise RuntimeError("no")


def ends(stream):
    return [(e["step"], e["event"]) for e in stream.progress("completed", "failed", "skipped")]
