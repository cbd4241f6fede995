// Lets a reviewer confirm or correct a judge's answer.

const BINARY = ["YES", "NO", "UNKNOWN"];

function review({ name }, { id, labels, answers }) {
  const answer = Object.hasOwn(answers, name) ? answers[name] : null;
  if (answer === null) return null;
  const node = el("span", { class: "controls review", role: "group", "aria-label": `Review ${name}` });
  const save = async (label) => {
    try {
      draw((await ask("v1/labels", {}, { conversation_id: id, metric: name, label })).label);
    } catch (error) {
      draw(null, error.message);
    }
    node.querySelector("button").focus();
  };
  const draw = (label, fault) => {
    if (label !== null) {
      return show(node, label === answer ? badge("passed", "Confirmed") : badge("failed", `Corrected to ${label}`),
        button({ class: "link", onclick: () => save(null) }, "Undo"));
    }
    const isNumber = typeof answer === "number";
    const input = el("input", {
      type: isNumber ? "number" : "text", step: "any", "aria-label": `The right answer to ${name}`,
      placeholder: "The right answer", onkeydown: ({ key }) => key === "Enter" && correct(),
    });
    const correct = () => input.value.trim() && save(isNumber ? input.valueAsNumber : input.value);
    return show(node,
      button({ onclick: () => save(answer) }, "Confirm"),
      BINARY.includes(answer)
        ? BINARY.filter((other) => other !== answer).map((other) => button({ onclick: () => save(other) }, `Should be ${other}`))
        : [input, button({ onclick: correct }, "Correct")],
      fault && el("span", { class: "quiet", role: "alert" }, fault));
  };
  return draw(Object.hasOwn(labels, name) ? labels[name] : null);
}
