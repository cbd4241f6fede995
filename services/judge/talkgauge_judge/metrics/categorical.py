"""A choice of one category."""

from talkgauge import jsontext
from talkgauge.v1.judge_pb2 import Judge
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_common.outcomes import Invalid
from talkgauge_common.templating.templates import Template
from talkgauge_common.worker.context import Context
from talkgauge_judge.metrics.kind import Kind, filled, required_prompt
from talkgauge_judge.prompting.answers import Labels, Question, folded


def categorical(spec: Judge, plan: MetricPlan) -> Kind:
    prompt = required_prompt(spec)
    descriptions: dict[str, Template] = {}
    for index, category in enumerate(spec.categorical.categories):
        field = f"categorical.categories[{index}]"
        if not folded(category.name):
            raise Invalid(f"{field}.name", "is required")
        if folded(category.name) in map(folded, descriptions):
            raise Invalid(f"{field}.name", f"'{category.name}' is too like an earlier category")
        descriptions[category.name] = Template(category.description, f"{field}.description")
    plan.gives_label = True
    plan.labels.extend(descriptions)
    listed = ", ".join(map(jsontext.dumps, descriptions))
    choices = Labels(tuple(descriptions), f"with exactly one of {listed}")

    def questions(context: Context) -> list[Question]:
        lines = [filled(prompt, context)]
        lines += [
            f"- {name}: {filled(description, context)}"
            for name, description in descriptions.items()
            if description.parts
        ]
        return [Question("\n".join(lines), choices)]

    return Kind(questions)
