"""A chat through the official `openai` client."""


def turns(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]


async def say(client, *texts, **options):
    completion = await client.chat.completions.create(
        model="any", messages=turns(*texts), **options
    )
    return completion.choices[0].message.content


def visible(content):
    return content.partition("\n\n[//]: #")[0]
