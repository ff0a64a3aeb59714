/** An A2A state as people write it, such as "input-required". */
export const stateOf = ({ state }) =>
  state.replace("TASK_STATE_", "").toLowerCase().replace("_", "-");

export const isWaiting = (state) => state === "input-required" || state === "auth-required";
export const isFinal = (state) => ["completed", "failed", "canceled", "rejected"].includes(state);
