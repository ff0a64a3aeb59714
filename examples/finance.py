"""The Python API with two in-process agents. The figures are made up."""

import asyncio
import sqlite3

from supervisor import Code, RichReply, Supervisor, registry

ledger = sqlite3.connect(":memory:")
ledger.executescript("""
    CREATE TABLE entries (kind, quarter, amount);
    INSERT INTO entries VALUES
        ('revenue', 'Q1', 700), ('revenue', 'Q1', 500), ('revenue', 'Q2', 1450),
        ('expense', 'Q1', 900), ('expense', 'Q2', 640), ('expense', 'Q2', 340);
""")


def by_quarter(kind: str) -> RichReply:
    query = "SELECT quarter, sum(amount) FROM entries WHERE kind = ? GROUP BY quarter"
    rows = [{"quarter": quarter, kind: total} for quarter, total in ledger.execute(query, [kind])]
    text = f"Total {kind}: {sum(row[kind] for row in rows)}."
    return RichReply(text, data=rows, artifacts={"sql_query": Code(query, "sql")})


@registry.register
async def revenue(question: str) -> RichReply:
    """Revenue, sales and income by quarter."""
    return by_quarter("revenue")


@registry.register
async def expenses(question: str) -> RichReply:
    """Expenses, costs and spending by quarter."""
    return by_quarter("expense")


async def main() -> None:
    async with Supervisor(agent_names=["revenue", "expenses"]) as supervisor:
        for question in ("What were our sales?", "Compare revenue and expenses"):
            answer = await supervisor.ask(question)
            print(f"{question} [{answer.metadata['mode']}]\n{answer.text}\n{answer.data}\n")


asyncio.run(main())
