"""A plain A2A client for tests. It shares no code with the product."""

import json

import aiohttp

from tests.support.agent import message


class Refused(Exception):
    def __init__(self, error, response):
        super().__init__(error["message"])
        self.code, self.status, self.headers = error["code"], response.status, response.headers


def question(*content, agents=None, configuration=None, **more):
    sent = message(*content, role="ROLE_USER", **more)
    if agents is not None:
        sent["metadata"] = {"agents": agents}
    return {"message": sent, "configuration": configuration}


def state_of(holder):
    return holder["status"]["state"].removeprefix("TASK_STATE_").lower().replace("_", "-")


def text_of(holder):
    return "".join(part.get("text", "") for part in holder["parts"])


class Stream:
    """An event stream, with all that has been read from it so far."""

    def __init__(self, response):
        self.response, self.events, self.ids = response, [], []

    async def read(self, until=lambda stream: False):
        """Read until a condition holds, or to the end. A broken link is an end too."""
        event_id = None
        while not (self.events and until(self)):
            try:
                line = (await self.response.content.readline()).decode()
            except aiohttp.ClientError:
                break
            if not line.endswith("\n"):
                break
            if line.startswith("id: "):
                event_id = line[4:].strip()
            elif line.startswith("data: "):
                body = json.loads(line[6:])
                self.events.append(body.get("result", body))
                self.ids.append(event_id)
                event_id = None
        return self

    async def read_to(self, agent, text):
        await self.read(lambda stream: stream.texts.get(agent) == text)
        assert self.texts.get(agent) == text
        return self

    def close(self):
        self.response.close()

    @property
    def task(self):
        return self.events[0]["task"]

    @property
    def updates(self):
        return [event["statusUpdate"] for event in self.events if "statusUpdate" in event]

    def progress(self, *names):
        found = [(update.get("metadata", {}), update["status"]) for update in self.updates]
        return [
            {**about, "text": text_of(status["message"]) if "message" in status else ""}
            for about, status in found
            if about.get("event") in names
        ]

    @property
    def texts(self):
        """What each agent's chunk and replace events add up to."""
        texts = {}
        for event in self.progress("chunk", "replace"):
            before = texts.get(event["source_agent"], "") if event["event"] == "chunk" else ""
            texts[event["source_agent"]] = before + event["text"]
        return texts

    @property
    def answer(self):
        [answer] = [e["artifactUpdate"]["artifact"] for e in self.events if "artifactUpdate" in e]
        return answer

    @property
    def state(self):
        return state_of(self.updates[-1])

    @property
    def last_words(self):
        return text_of(self.updates[-1]["status"]["message"])


class Client:
    def __init__(self, session, url, headers=None):
        self.session, self.url = session, url
        self.headers = {"A2A-Version": "1.0", **(headers or {})}

    def using(self, headers=None, token=None):
        auth = {"Authorization": f"Bearer {token}"} if token else {}
        return Client(self.session, self.url, {**self.headers, **(headers or {}), **auth})

    async def http(self, method, path, headers=None, **options):
        headers = {**self.headers, **(headers or {})}
        response = await self.session.request(method, self.url + path, headers=headers, **options)
        if response.content_type != "text/event-stream":
            await response.read()
        return response

    async def call(self, method, params):
        body = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}
        response = await self.http("POST", "/", json=body)
        if response.content_type == "text/event-stream":
            return await Stream(response).read(until=lambda stream: True)
        reply = await response.json()
        if "error" in reply:
            raise Refused(reply["error"], response)
        return reply["result"]

    async def open(self, *content, **options):
        """Send a message, and read only the Task."""
        return await self.call("SendStreamingMessage", question(*content, **options))

    async def stream(self, *content, **options):
        return await (await self.open(*content, **options)).read()

    async def send(self, *content, **options):
        return (await self.call("SendMessage", question(*content, **options)))["task"]

    async def get(self, task_id, **more):
        return await self.call("GetTask", {"id": task_id, **more})

    async def cancel(self, task_id):
        return await self.call("CancelTask", {"id": task_id})

    async def subscribe(self, task_id, after=None):
        client = self if after is None else self.using({"Last-Event-ID": after})
        return await client.call("SubscribeToTask", {"id": task_id})

    async def reaches(self, task_id, state):
        """The task, if it is in that state."""
        task = await self.get(task_id)
        return task if state_of(task) == state else None
