// One task on the page: the question, the agents' work, any questions back, and how it ended.

import { isProse } from "../model/parts.js";
import { askerOf, isOver } from "../model/turn.js";
import { askAgain, canAsk, edit } from "../state/asking.js";
import { state } from "../state/store.js";
import { errandOf } from "../state/thread.js";
import { badge, tint } from "./agents.js";
import { Answer, whyButton } from "./answer.js";
import { ApprovalInThread } from "./approval.js";
import { focusBox } from "./input.js";
import { partView } from "./parts/part.js";
import { Picture } from "./picture.js";
import { Mine, Question } from "./question.js";
import { button, caution, h, icon, problem, verbatim } from "./ui.js";
import { Live, Work } from "./work.js";

export function Turn({ turn, isLast }) {
  const { work, answer } = turn;
  const hasBegun = work.workflow ? work.calls.size > 0 : work.plans.length > 0;
  const hasWork = hasBegun || (answer && answer.metadata.mode !== "direct");
  return h(
    "article.turn",
    { "data-state": turn.state, tabindex: -1 },
    h(Mine, { message: turn.opening }),
    work.workflow && workflow(work),
    hasWork && h(Work, { turn }),
    turn.messages.map((own, index) => message(turn, own, turn.messages[index - 1])),
    h(".outcome", stillWorking(turn), outcome(turn, isLast)),
  );
}

const workflow = (work) =>
  h(
    ".workflow.card",
    h(".bar", h("span.label", icon("flow"), h("span", work.workflow), h("small", "Workflow"))),
    h(Picture, { name: work.workflow, steps: work.steps, work }),
  );

function message(turn, own, previous) {
  const key = own.messageId;
  if (own.role === "ROLE_USER") {
    // The card of an approval shows its decision.
    const isDecision = previous && askerOf(turn, previous).approval && !own.parts.some(isProse);
    return !isDecision && h(Mine, { key, message: own });
  }
  const isOpen = turn.question === own && !state.thread.owner && !errandOf(turn)?.isStopped;
  const view = askerOf(turn, own).approval ? ApprovalInThread : Question;
  return h(view, { key, turn, message: own, isOpen });
}

function outcome(turn, isLast) {
  if (turn.answer) return h(Answer, { turn });
  const errand = errandOf(turn);
  if (errand?.isSettled) return neverSent(turn, errand);
  if (isOver(turn))
    return [
      ending(turn),
      h(
        ".choices",
        isLast && retryButton(turn),
        turn.state !== "lost" && whyButton(turn, "What happened?"),
      ),
    ];
  if (errand?.isStopped) {
    return thinking(errand.trouble ? "Stopping, as soon as the server can be told" : "Stopping");
  }
  if (errand?.trouble) return thinking(`Not sent yet: ${errand.trouble}`);
  if (turn.work.draft) return h(Live, { box: ".draft", text: turn.work.draft, isGrowing: true });
  return !turn.work.plans.length && !turn.question && thinking("Choosing who to ask");
}

/** After a Stop or a timeout. */
function stillWorking({ about: { agents_still_working: agents }, isStopping }) {
  const heading = h("strong", `May still be working: ${agents?.join(", ")}. `);
  return agents && !isStopping && caution([heading, "It did not confirm that it has stopped."]);
}

const thinking = (text) => h("p.thinking", text);

function retryButton(turn) {
  const again = () => {
    askAgain(turn);
    focusBox();
  };
  return canAsk() && button("Ask again", again);
}

function neverSent(turn, { refusal }) {
  const giveBack = () => {
    edit(turn);
    focusBox();
  };
  return [
    refusal
      ? problem([h("strong", "Not sent: "), refusal])
      : h("p.remark", "Stopped before it was sent."),
    h(".choices", retryButton(turn), button("Edit", giveBack)),
  ];
}

function ending(turn) {
  const { reason } = turn;
  if (turn.state !== "canceled") {
    const heading = turn.state === "rejected" ? "The question was declined" : "There is no answer";
    return problem([h("strong", heading), verbatim(reason)]);
  }
  if (turn.isStopping) return thinking("Stopping");
  return [
    h("p.remark", reason === "Canceled by the user." ? "Stopped." : reason || "Stopped."),
    Object.entries(turn.about.attachments ?? {}).map(leftovers),
  ];
}

/** The data and files of an agent that had finished by the stop. Its text is in its panel. */
function leftovers([agent, parts]) {
  return h(
    ".attachment",
    tint(agent),
    badge(agent),
    parts.map((part) => partView(part)),
  );
}
