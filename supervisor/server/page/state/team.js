// What the team offers, as `GET /team` last told.

import { state } from "./store.js";

export const workflows = () => state.team.workflows ?? [];

/** Each tool under its full name, `AGENT.TOOL`. */
export const tools = () =>
  state.team.agents.flatMap((agent) =>
    (agent.tools ?? []).map((tool) => ({ ...tool, name: `${agent.name}.${tool.name}` })),
  );

/** All that an `@` can name. */
export const mentionable = () => [...state.team.agents, ...workflows(), ...tools()];
