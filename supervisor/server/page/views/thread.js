// The open conversation, and where it is scrolled to.

import { askerOf } from "../model/turn.js";
import { state } from "../state/store.js";
import { retryThread } from "../state/thread.js";
import { Composer } from "./composer.js";
import { focusBox } from "./input.js";
import { Turn } from "./turn.js";
import { $, button, Component, h, icon } from "./ui.js";
import { Welcome } from "./welcome.js";

/** Pixels of the latest news that must be in view for it to count as seen. */
const GLIMPSE = 40;

export class Thread extends Component {
  sizes = new ResizeObserver(() => this.measure());

  componentDidMount() {
    focusBox();
    for (const id of ["thread", "scroller"]) this.sizes.observe($(id));
    this.componentDidUpdate();
  }

  componentWillUnmount() {
    this.sizes.disconnect();
  }

  componentDidUpdate() {
    const last = state.thread.turns.at(-1);
    const node = $("thread").lastElementChild;
    // A turn that someone else adds must not pull the page from under its reader.
    if (last && last !== this.last && (last.isFromHere || !this.last)) node.scrollIntoView();
    // An approval's card grows once more, when what it would send has loaded.
    const asked = last?.question && askerOf(last, last.question).approval;
    const question = state.approvals.get(asked)?.approval?.id ?? last?.question;
    if (question && question !== this.question) {
      node.querySelector("[data-open=true]")?.scrollIntoView({ block: "nearest" });
    }
    Object.assign(this, { last, question });
    this.measure();
  }

  /** What a person who has asked is waiting to see. */
  latest() {
    const turn = $("thread").lastElementChild;
    return [".outcome:not(:empty)", "[data-open=true]", ".workflow, .work"]
      .map((selector) => turn?.querySelector(selector))
      .find(Boolean);
  }

  measure = () => {
    const { bottom } = $("scroller").getBoundingClientRect();
    const isBelow = this.latest()?.getBoundingClientRect().top > bottom - GLIMPSE;
    if (isBelow !== Boolean(this.state.isBelow)) this.setState({ isBelow });
  };

  jump = () => {
    this.latest().scrollIntoView({ block: "start" });
    $("thread").lastElementChild.focus({ preventScroll: true });
  };

  render(_, { isBelow }) {
    const { load, turns } = state.thread;
    const turn = (own, index) =>
      h(Turn, { key: own.key, turn: own, isLast: index === turns.length - 1 });
    return [
      h(
        "div",
        { id: "scroller", onScroll: this.measure },
        load === "ready" ? !turns.length && h(Welcome) : trouble(state.thread),
        h("div", { id: "thread" }, turns.map(turn)),
      ),
      h(".cue", isBelow && button([icon("down"), "Jump to the latest"], this.jump)),
      h(Composer),
    ];
  }
}

function trouble({ load, problem, owner }) {
  if (load === "loading") return h(".empty.late", h("p.thinking", "Loading"));
  const missing = owner
    ? "It was deleted, or it is not shared with you."
    : "It was deleted, has expired, or is someone else’s.";
  return h(
    ".empty",
    { role: "alert" },
    h(
      "h2",
      load === "missing" ? "This conversation was not found" : "This conversation did not load",
    ),
    h("p", load === "missing" ? missing : `The reason: ${problem}.`),
    h(
      ".choices",
      button("Try again", retryThread),
      h("a.button", { href: "#" }, "Start a new one"),
    ),
  );
}
