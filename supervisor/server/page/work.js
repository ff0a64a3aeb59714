// The agents at work on one task: a live panel for each call, under a counter.

import { badge, face, tinted } from "./agents.js";
import { count, fill, h } from "./dom.js";
import { LiveText } from "./live.js";

const STATES = {
  working: "Working",
  waiting: "Waiting",
  done: "Done",
  failed: "Failed",
  stopped: "Stopped",
};

class Call {
  #spent = 0;
  #since = null;
  #recent = "";
  #state = h("span.state");
  #clock = h("span.clock");
  #log = h(".log", { tabindex: 0 });
  #latest = h("summary");
  #aside = h("details.activity", { hidden: true }, this.#latest, this.#log);
  #activity = new LiveText(this.#log, (text) => h("p.verbatim", text));
  text = new LiveText(h(".said", { tabindex: 0 }));

  constructor(agent) {
    this.agent = agent;
    const head = h("header", badge(agent), this.#state, this.#clock);
    this.node = tinted(
      h("section.call.card", { "aria-label": agent }, head, this.#aside, this.text.node),
      agent,
    );
  }

  get isOpen() {
    return this.state === "working" || this.state === "waiting";
  }

  /** `at` is NaN where the time is not known, and then none is shown. */
  move(state, at) {
    if (this.#since !== null) this.#spent += at - this.#since;
    this.#since = state === "working" ? at : null;
    this.node.dataset.state = this.state = state;
    this.#state.textContent = STATES[state];
    this.tick();
  }

  tick() {
    const seconds = (this.#spent + (this.#since === null ? 0 : Date.now() - this.#since)) / 1000;
    const minutes = `${Math.floor(seconds / 60)} min ${Math.floor(seconds % 60)} s`;
    this.#clock.textContent = isNaN(seconds)
      ? ""
      : seconds < 60
        ? `${Math.max(seconds, 0.1).toFixed(1)} s`
        : minutes;
  }

  note(text) {
    this.#aside.hidden = false;
    this.#activity.append(text);
    this.#recent = (this.#recent + text).slice(-200);
    this.#latest.textContent = this.#recent.trim().split("\n").pop();
  }
}

export class Work {
  #calls = new Map();
  #agents = new Set();
  #failed = new Set();
  #done = 0;
  #asking = null;
  #timer = 0;
  #summary = h("summary");
  #reason = h("p.reason");
  #panels = h(".panels");
  node = h("details.work", this.#summary, this.#reason, this.#panels);

  constructor() {
    this.#count();
  }

  get counter() {
    return `${this.#done} of ${count(this.#agents.size, "agent")} done`;
  }

  get isEmpty() {
    return !this.#agents.size;
  }

  /** What the agents that answered said, in the order asked. */
  get said() {
    const answered = [...this.#calls.values()].filter((call) => call.state === "done");
    return answered
      .map((call) => call.text.text)
      .filter(Boolean)
      .join("\n\n");
  }

  /** Take one progress event: its metadata, its text, and when it happened. */
  progress(about, text, at) {
    if (about.event === "plan") {
      for (const agent of about.agents) this.#agents.add(agent);
      this.#reason.textContent = about.reason ? `Why these agents: ${about.reason}` : "";
      return this.#count();
    }
    if (!about.call) return; // A kind of event that is newer than this page.
    const call = this.#calls.get(about.call) ?? this.#begin(about, at);
    if (about.event === "chunk") call.text.append(text);
    else if (about.event === "replace") call.text.set(text);
    else if (about.event === "activity") call.note(text);
    else if (about.event === "completed" || about.event === "failed") this.#end(call, about, at);
  }

  /** The task has a question, which it asks only once no call is working. */
  pause(agent, at) {
    this.#asking = agent;
    this.#moveAll("waiting", at);
  }

  resume(at) {
    const calls = [...this.#calls.values()];
    calls
      .find((call) => call.agent === this.#asking && call.state === "waiting")
      ?.move("working", at);
  }

  stop(at) {
    clearInterval(this.#timer);
    this.#moveAll("stopped", at);
  }

  /** Set the counter from an answer's metadata, for a task whose events have not been read. */
  summarise({ agents_consulted: answered = [], agents_failed: failed = {} }) {
    if (this.#calls.size) return;
    this.#failed = new Set(Object.keys(failed));
    this.#agents = new Set([...answered, ...this.#failed]);
    this.#done = answered.length;
    this.#count();
  }

  #begin({ call: id, source_agent: agent }, at) {
    const call = new Call(agent);
    call.move("working", at);
    this.#calls.set(id, call);
    this.#panels.append(call.node);
    this.#timer ||= setInterval(() => this.#calls.forEach((own) => own.isOpen && own.tick()), 100);
    return call;
  }

  #end(call, about, at) {
    call.move(about.event === "failed" ? "failed" : "done", at);
    if (about.event === "failed") {
      this.#failed.add(call.agent);
      call.node.append(h("p.why", about.error));
    }
    this.#done = about.sub_agents_completed;
    this.#count();
  }

  #moveAll(state, at) {
    for (const call of this.#calls.values()) if (call.isOpen) call.move(state, at);
  }

  #count() {
    fill(
      this.#summary,
      h("span.faces", [...this.#agents].slice(0, 8).map(face)),
      h("span.counter", this.isEmpty ? "The agents’ work" : this.counter),
      this.#failed.size > 0 && h("span.bad", `${this.#failed.size} failed`),
    );
  }
}
