"""Calls a function that the operator has installed."""

from typing import Any

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge.v1.check_pb2 import Python
from talkgauge.v1.conversation_pb2 import Need
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import FromPlugins
from talkgauge_checks.plugins.calling import PluginCall
from talkgauge_checks.plugins.folder import Plugins
from talkgauge_checks.plugins.protocol import Function
from talkgauge_common.outcomes import Invalid
from talkgauge_common.templating.templates import json_template
from talkgauge_common.worker.context import Context

# Unlike the other checks', so that the gateway sends these apart and none waits for a slow one.
_BATCH_SIZE = 60
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    "bool": ((bool,), "true or false"),
    "int": ((int,), "a whole number"),
    "float": ((int, float), "a number"),
    "str": ((str,), "text"),
    "list": ((list,), "a list"),
    "dict": ((dict,), "keys and values"),
}


def python(spec: Python, plan: MetricPlan) -> FromPlugins:
    module, _, name = spec.function.partition(":")
    if not module or not name:
        raise Invalid("function", "give the module and the function, as in mine:longer_than")
    arguments = jsontext.loads(spec.arguments_json or "{}")
    if not isinstance(arguments, dict):
        raise Invalid("arguments", "must be keys and values")
    fill = json_template(arguments, "arguments")

    def arguments_json(context: Context) -> str:
        if "{{" not in spec.arguments_json:
            return spec.arguments_json or "{}"
        return jsontext.dumps(fill(context.variables))

    async def load(plugins: Plugins) -> PluginCall:
        function = await _find(plugins, module, name)
        _check_arguments(function, arguments, plan)
        plan.needs.extend(Need.Value(f"NEED_{need.upper()}") for need in function.needs)
        plan.setup = f"python {plugins.digest}"
        plan.batch_size = _BATCH_SIZE
        plan.gives_label, plan.gives_either = (
            bool(function.gives_label),
            function.gives_label is None,
        )
        plan.labels.extend(function.labels)
        return PluginCall(plugins, spec.function, arguments_json, spec.timeout_seconds)

    return FromPlugins(load)


async def _find(plugins: Plugins, module: str, name: str) -> Function:
    if module not in plugins.modules:
        advice = suggest(module, plugins.modules) if plugins.modules else "It has no .py file"
        raise Invalid("function", f"the plugins folder has no module '{module}'. {advice}")
    description = await plugins.describe(module)
    if description.error:
        raise Invalid("function", f"the module '{module}' cannot be used: {description.error}")
    if name not in (marked := description.functions):
        reason = f"'{module}' has no function '{name}' that is marked with @talkgauge.metric"
        raise Invalid("function", f"{reason}. {suggest(name, marked)}" if marked else reason)
    if not marked[name].takes_conversation:
        raise Invalid("function", f"'{name}' must take the conversation as its first argument")
    return marked[name]


def _check_arguments(function: Function, arguments: dict[str, Any], plan: MetricPlan) -> None:
    known = function.parameters
    for name in sorted(arguments.keys() - known.keys()) if not function.takes_any else ():
        advice = suggest(name, known) if known else "It takes none"
        plan.problems.add(
            field=f"arguments.{name}", message=f"the function has no such argument. {advice}"
        )
    for name, parameter in known.items():
        if name not in arguments:
            if parameter.required:
                plan.problems.add(field=f"arguments.{name}", message="is required")
        elif parameter.type_name and not (
            isinstance(value := arguments[name], str) and "{{" in value
        ):
            types, wording = _TYPES[parameter.type_name]
            if type(value) not in types:
                plan.problems.add(field=f"arguments.{name}", message=f"must be {wording}")
