"""Who to ask next, and how to sum up. Whatever the model does, the agents' answers survive it."""

from typing import TYPE_CHECKING

from supervisor.core import answer
from supervisor.core.events import Planned, Step
from supervisor.core.run import Run
from supervisor.errors import MissingExtra
from supervisor.observe import logs, telemetry
from supervisor.planning.conclusion import Conclusion, Emit, ModelError
from supervisor.planning.layout import lay_out
from supervisor.planning.routing.dispatch import Dispatcher
from supervisor.settings.schema import ModelSettings, Settings
from supervisor.team.team import Team

if TYPE_CHECKING:
    from supervisor.planning.model import Model


class Planner:
    def __init__(self, team: Team, settings: Settings) -> None:
        self._team = team
        self._max_calls = settings.limits.calls_per_run
        self.dispatcher = Dispatcher(team, settings)
        self.model = _model(settings.model) if settings.model else None

    async def next_step(self, run: Run, emit: Emit) -> Planned | Conclusion:
        plan = await self._next(run, emit)
        return lay_out(plan, run, self._team) if isinstance(plan, Planned) else plan

    async def _next(self, run: Run, emit: Emit) -> Planned | Conclusion:
        if not run.plans:
            with telemetry.span("plan"):
                return await self._first_plan(run)
        if not run.steps.by_id:
            return Conclusion(self._what_we_do(run))
        if not (run.steps.answered or run.failures) and run.steps.flows:
            return Conclusion("Done. There is nothing to show.")
        gave_up_on_model = any(plan.fallback and not plan.by_model for plan in run.plans)
        if self.model is None or gave_up_on_model:
            with telemetry.span("synthesis"):
                return Conclusion()
        try:
            return await self._go_on(self.model, run, emit)
        except ModelError as error:
            fallback = f"{error}; the agents' answers are given as they came"
            logs.warning("Model fell back", **run.ids, reason=fallback)
            return Conclusion(usage=error.usage, fallback=fallback)

    async def _first_plan(self, run: Run) -> Planned | Conclusion:
        caller = run.accepted.caller
        if named := run.accepted.named:
            return Planned([Step(name) for name in named], "named by the user")
        fallback, usage = "", {}
        if self.model and self.model.settings.max_rounds:
            try:
                return await self.model.plan(run, self.dispatcher.candidates(caller), None)
            except ModelError as error:
                fallback, usage = f"{error}; the router chose the agents", error.usage
        previous = next((turn.agents for turn in reversed(run.earlier) if turn.agents), [])
        choices = await self.dispatcher.choose(run.question, caller, previous)
        reason = "; ".join(f"{c.agent}: {c.reason}" for c in choices) or "no agent fits"
        chosen = [choice.agent for choice in choices]
        unknown = [name for name in self.dispatcher.unknown(caller) if name not in chosen]
        questions = [Step(name) for name in chosen]
        return Planned(questions, reason, usage=usage, fallback=fallback, unavailable=unknown)

    async def _go_on(self, model: "Model", run: Run, emit: Emit) -> Planned | Conclusion:
        mode = answer.mode_of(run.replies)
        needs_words = mode == "synthesis" or (mode == "text" and model.settings.rewrite_text)
        has_room = len(run.plans) < model.settings.max_rounds and len(run.calls) < self._max_calls
        step: Planned | Conclusion = Conclusion()
        with telemetry.span("synthesis" if needs_words else "plan"):
            if run.plans[-1].by_model and has_room:
                agents = self.dispatcher.candidates(run.accepted.caller)
                step = await model.plan(run, agents, emit if needs_words else None)
            if isinstance(step, Conclusion) and needs_words and not step.words:
                step = await model.synthesise(run, emit, step.usage)
        return step

    def _what_we_do(self, run: Run) -> str:
        lines = ["None of this team's agents fits that question. They can help with:", ""]
        for agent in self._team.open_to(run.accepted.caller):
            about = " ".join(agent.description.split()) or "no description yet"
            lines.append(f"- @{agent.name}: {about}" + (" (down now)" if agent.trouble else ""))
        return "\n".join(lines) if lines[2:] else "This team has no agent that you may ask."


def _model(settings: ModelSettings) -> "Model":
    try:
        from supervisor.planning.model import Model
    except ImportError:
        raise MissingExtra("a model", "llm") from None
    return Model(settings)
