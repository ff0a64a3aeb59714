// The conversation that is open: its turns, and where the user's next message goes.

import { listTasks, newId, newMessage } from "./api.js";
import { $, fill, notify } from "./dom.js";
import { parse, stringify } from "./json.js";
import { textOf } from "./parts.js";
import { recall, remember } from "./session.js";
import { isFinal } from "./stream.js";
import { Turn } from "./turn.js";

const recallUnsent = () => parse(recall("unsent") ?? "null");

export class Conversation {
  turns = [];
  isLoading = false;
  #closing = new AbortController();

  /** Without an id it is new, and gets one with its first message. */
  constructor(id, onChange) {
    Object.assign(this, { id, onChange });
    fill($("thread"));
  }

  get title() {
    return this.turns.length
      ? textOf(this.turns[0].opening.parts).slice(0, 200) || "Conversation"
      : "";
  }

  /** The turn that is working or waiting, if any. */
  get active() {
    return this.turns.findLast((turn) => !isFinal(turn.state));
  }

  get canSend() {
    return !this.isLoading && (!this.active || Boolean(this.active.asking));
  }

  async load() {
    this.isLoading = true;
    try {
      const tasks = await this.#tasks();
      if (this.#closing.signal.aborted) return;
      for (const task of tasks) this.#add().show(task);
      // The page was left before the server had named the task, so it may not have arrived.
      const unsent = recallUnsent();
      if (unsent?.contextId === this.id) {
        const arrived = tasks.some((task) => task.history[0].messageId === unsent.messageId);
        if (arrived) remember("unsent", null);
        else this.#add().send(unsent);
      }
      this.turns.at(-1)?.node.scrollIntoView();
    } catch (error) {
      notify(`Could not load this conversation: ${error.message}`);
    } finally {
      this.isLoading = false;
      this.onChange();
    }
  }

  /** Ask a question, or reply to an agent's. Resolves to whether the message was taken. */
  async send(parts) {
    if (!this.canSend) return false;
    if (this.active) return this.active.reply(parts);
    if (!this.id) history.pushState(null, "", `#${(this.id = newId())}`);
    const message = newMessage(parts, { contextId: this.id });
    remember("unsent", stringify(message));
    const turn = this.#add();
    turn.send(message);
    this.onChange();
    turn.node.scrollIntoView();
    return true;
  }

  /** Stop following. The tasks go on without us. */
  close() {
    this.#closing.abort();
  }

  /** Oldest first. */
  async #tasks() {
    const tasks = [];
    let pageToken = "";
    do {
      const page = await listTasks({ contextId: this.id, includeArtifacts: true, pageToken });
      tasks.push(...page.tasks);
      pageToken = page.nextPageToken;
    } while (pageToken);
    return tasks.reverse();
  }

  #add() {
    const turn = new Turn({
      signal: this.#closing.signal,
      onRetry: (parts) => this.active || this.send(parts),
      onChange: () => {
        if (this.isLoading) return;
        if (recallUnsent()?.messageId === turn.opening.messageId) remember("unsent", null);
        this.onChange();
      },
    });
    this.turns.push(turn);
    $("thread").append(turn.node);
    return turn;
  }
}
