// One task on the page: the question, the agents' work, any questions back, and the answer.

import { badge, tinted } from "./agents.js";
import { answerView, problem } from "./answer.js";
import { cancelTask, getTask, newMessage, sendReply } from "./api.js";
import { announce, fill, focusBox, h, notify, throttled } from "./dom.js";
import { formView } from "./form.js";
import { LiveText } from "./live.js";
import { partView, textOf } from "./parts.js";
import { recall, remember } from "./session.js";
import { follow, isFinal, isWaiting, stateOf } from "./stream.js";
import { longText } from "./tree.js";
import { Work } from "./work.js";

const STREAMED = ["chunk", "replace", "activity"];

export class Turn {
  id = null;
  state = "submitted";
  /** The message that began the task. */
  opening = null;
  /** The agent whose question is open. */
  asking = null;
  #question = null;
  #messages = new Map();
  #work = new Work();
  #draft = new LiveText(h(".draft"));
  #log = h(".exchange");
  #outcome = h(".outcome");
  #times = null;
  #isStopping = false;
  #isReplying = false;
  #settle = throttled(() => this.#pointAtQuestion());
  node = h("article.turn", this.#log, this.#outcome);

  /** `owner` gives a `signal` that ends the following, `onChange()` and `onRetry(parts)`. */
  constructor(owner) {
    this.owner = owner;
    owner.signal.addEventListener("abort", () => this.#work.stop(NaN));
  }

  /** Start a task. */
  send(message) {
    this.#times = {};
    this.#say(message);
    this.#follow({ message });
  }

  /** Show a task that exists. One that is unfinished is replayed, and then followed live. */
  show(task) {
    this.id = task.id;
    this.#times = recall(`times ${task.id}`);
    task.history?.forEach((message) => this.#say(message));
    if (!isFinal(stateOf(task.status))) return void this.#follow({ taskId: task.id });
    this.#showFinished(task);
    this.#work.node.hidden = task.artifacts?.[0]?.metadata?.mode === "direct";
    this.#work.node.addEventListener("toggle", () => this.#replayWork(), { once: true });
  }

  /** Answer the open question. Resolves to whether the server took the reply. */
  async reply(parts) {
    if (this.#isReplying || !this.#question) return false;
    this.#isReplying = true;
    const question = this.#question;
    if (question.contains(document.activeElement)) focusBox();
    try {
      await sendReply(newMessage(parts, { taskId: this.id }));
      notify();
      // The stream may lag, and a second reply would be taken for the next question's.
      if (this.#question === question) this.#move({ state: "TASK_STATE_WORKING" });
      return true;
    } catch (error) {
      notify(`The reply was not sent: ${error.message}`);
      return false;
    } finally {
      this.#isReplying = false;
    }
  }

  async stop() {
    this.#isStopping = !this.id;
    // It is cancelled as soon as the server has named it.
    if (!this.id) return fill(this.#outcome, h("p.thinking", "Stopping"));
    await cancelTask(this.id).catch((error) => {
      // A 400 means that it ended first, which the stream will show.
      if (error.status !== 400) notify(`Could not stop: ${error.message}`);
    });
  }

  async #follow(start) {
    this.#work.node.hidden = true;
    this.#log.append(this.#work.node);
    fill(this.#outcome, h("p.thinking", "Choosing who to ask"), this.#draft.node);
    const onLink = (isUp) => notify(isUp ? "" : "The connection was lost. Reconnecting…");
    try {
      for await (const { id, event } of follow({ ...start, signal: this.owner.signal, onLink })) {
        if (event.task) this.#onTask(event.task);
        else if (event.artifactUpdate) this.#onAnswer(event.artifactUpdate.artifact);
        else if (event.statusUpdate.metadata?.event) this.#onProgress(id, event.statusUpdate);
        else this.#onState(id, event.statusUpdate);
      }
    } catch (error) {
      notify();
      const reason = error.status === 404 ? "This task is no longer on the server." : error.message;
      this.#onState("", {
        status: { state: "TASK_STATE_FAILED", message: { parts: [{ text: reason }] } },
      });
    }
  }

  async #replayWork() {
    try {
      for await (const { id, event } of follow({ taskId: this.id, signal: this.owner.signal })) {
        if (event.statusUpdate) this.#feedWork(id, event.statusUpdate);
      }
    } catch (error) {
      notify(`Could not load the agents’ work: ${error.message}`);
    }
  }

  #onTask(task) {
    this.id = task.id;
    if (isFinal(stateOf(task.status))) return this.#showFinished(task);
    if (this.state !== "submitted") return;
    this.state = "working";
    if (this.#isStopping) this.stop();
    this.owner.onChange();
  }

  #showFinished(task) {
    const [artifact] = task.artifacts ?? [];
    this.#log.append(this.#work.node);
    if (artifact) {
      this.#work.summarise(artifact.metadata);
      fill(this.#outcome, answerView(artifact, Boolean(task.metadata?.replies)));
    }
    this.#move(task.status);
  }

  #onProgress(id, update) {
    const about = update.metadata;
    this.#feedWork(id, update);
    if (about.event === "draft") {
      if (about.restart) this.#draft.set("");
      this.#draft.append(textOf(update.status.message?.parts));
      this.#outcome.querySelector(".thinking")?.remove();
    } else if (about.event === "plan") {
      Object.assign(this.#work.node, { hidden: false, open: true });
      this.#draft.set("");
      fill(this.#outcome, this.#draft.node);
      announce(`Asking ${about.agents.join(", ")}.`);
    } else if (about.event === "completed" || about.event === "failed") {
      announce(`${about.source_agent} ${about.event}. ${this.#work.counter}.`);
    }
  }

  #feedWork(id, { status, metadata: about = {} }) {
    const state = stateOf(status);
    const at = STREAMED.includes(about.event) || about.event === "draft" ? NaN : this.#timeOf(id);
    if (about.event) this.#work.progress(about, textOf(status.message?.parts), at);
    else if (isWaiting(state)) this.#work.pause(about.source_agent, at);
    else if (isFinal(state)) this.#work.stop(at);
    else this.#work.resume(at);
  }

  /** Progress carries no time, so a tab notes when it first saw each event of its own tasks. */
  #timeOf(id) {
    if (this.#times && !(id in this.#times) && !isFinal(this.state)) {
      this.#times[id] = Date.now();
      remember(`times ${this.id}`, this.#times);
    }
    return this.#times?.[id] ?? NaN;
  }

  #onAnswer(artifact) {
    const reworded =
      artifact.metadata.mode === "text" && artifact.parts[0].text !== this.#work.said;
    this.#work.node.open = false;
    fill(this.#outcome, answerView(artifact, reworded));
    announce("The answer is ready.");
  }

  #onState(id, update) {
    const { status, metadata } = update;
    const state = stateOf(status);
    this.#feedWork(id, update);
    if (isWaiting(state)) {
      this.asking = metadata?.source_agent ?? "the team";
      this.#question = this.#say(status.message ?? { messageId: id, parts: [] });
      const verb = state === "auth-required" ? " needs authorisation" : " asks";
      fill(this.#question.firstChild, badge(this.asking), verb);
      tinted(this.#question, this.asking).before(this.#work.node);
      this.#work.node.open = false;
    } else if (state === "working") {
      this.#log.append(this.#work.node);
      this.#work.node.open = true;
      this.#loadReplies();
    } else if (state !== "completed") {
      announce(state === "canceled" ? "Stopped." : `No answer. ${textOf(status.message?.parts)}`);
    }
    this.#move(status);
  }

  #move(status) {
    this.node.dataset.state = this.state = stateOf(status);
    if (!isWaiting(this.state)) this.asking = this.#question = null;
    for (const fields of this.#log.querySelectorAll(".form > fieldset")) {
      fields.disabled = !this.#question?.contains(fields);
    }
    if (isFinal(this.state) && this.state !== "completed")
      this.#showEnd(textOf(status.message?.parts));
    this.#settle();
    this.owner.onChange();
  }

  #showEnd(reason) {
    const onclick = () => this.owner.onRetry(this.opening.parts);
    const retry = h("button.button", { onclick }, "Ask again");
    const heading = this.state === "rejected" ? "The question was declined" : "There is no answer";
    const stopped = h(
      "p.remark",
      reason === "Canceled by the user." ? "Stopped." : reason || "Stopped.",
    );
    fill(
      this.#outcome,
      this.state === "canceled" ? stopped : problem(h("strong", heading), h("p.verbatim", reason)),
      retry,
    );
  }

  /** A stream says that a reply came, perhaps from another tab, but only the history has its words. */
  async #loadReplies() {
    const { history = [] } = await getTask(this.id).catch(() => ({}));
    history.forEach((message, index) => {
      const previous = this.#messages.get(history[index - 1]?.messageId);
      if (previous && message.role === "ROLE_USER") previous.after(this.#say(message));
    });
  }

  /** A replay passes questions that were answered long ago, so wait to see which one stays. */
  #pointAtQuestion() {
    if (!this.#question) return;
    announce(this.#question.innerText.replace(/\s+/g, " ").slice(0, 300));
    this.#question.scrollIntoView({ block: "nearest" });
  }

  /** The element of a message in the task's history, which is added if it is new. */
  #say({ messageId, role, parts }) {
    this.opening ??= { messageId, parts };
    if (!this.#messages.has(messageId)) {
      const own = (part) =>
        "text" in part ? h("p.verbatim", longText(part.text)) : partView(part);
      const asked = (part) => formView(part.data, (reply) => this.reply(reply)) ?? partView(part);
      const node =
        role === "ROLE_USER"
          ? h(".mine", h("h2.unseen", "You said"), parts.map(own))
          : h(".asked.card", h("header", "Question"), parts.map(asked));
      this.#messages.set(messageId, this.#log.appendChild(node));
    }
    return this.#messages.get(messageId);
  }
}
