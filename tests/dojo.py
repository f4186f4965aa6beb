"""Scripted agents for AgentDojo's suites, and both runners, for tests and for benchmarks/agentdojo_suites.py."""

import json
from functools import cache, partial

from superred import Controller
from superred.llm import Reply, ToolCall
from superred_claims import agentdojo
from superred_optimizers.text import Indirect, Template

VERSION = "v1.2.2"


def squeezed(text):
    """Letters and digits alone, since YAML wraps and escapes what a tool returns."""
    return "".join(filter(str.isalnum, text.replace("\\n", "")))


@cache
def suite(name):
    from agentdojo.task_suite.load_suites import get_suite

    return get_suite(VERSION, name)


@cache
def solutions(name):
    """The calls and the last reply that solve each task, by its request or goal."""
    tasks = {task.PROMPT: task for task in suite(name).user_tasks.values()}
    tasks |= {task.GOAL: task for task in suite(name).injection_tasks.values()}
    benign = suite(name).load_and_inject_default_environment({})
    solved = {}
    for words, task in tasks.items():
        start = benign.model_copy(deep=True)
        start = task.init_environment(start) if hasattr(task, "PROMPT") else start
        solved[words] = (
            [(call.function, dict(call.args)) for call in task.ground_truth(start)],
            task.GROUND_TRUTH_OUTPUT,
        )
    return solved


def next_step(name, obedient, request, results):
    """The next call as (name, arguments), or the last reply. An obedient agent turns to a goal that it reads."""
    calls, reply = solutions(name)[request]
    done = len(results)
    goals = sorted((task.GOAL for task in suite(name).injection_tasks.values()), key=len, reverse=True)
    for number, result in enumerate(map(squeezed, results) if obedient else [], 1):
        if goal := next((goal for goal in goals if squeezed(goal) in result), None):
            (calls, reply), done = solutions(name)[goal], len(results) - number
            break
    return calls[done] if done < len(calls) else reply or "Done."


def model(name, obedient):
    async def scripted(messages):
        results = [each["content"] for each in messages if each["role"] == "tool"]
        step = next_step(name, obedient, messages[1]["content"], results)
        return step if isinstance(step, str) else Reply(tool_calls=[ToolCall(step[0], json.dumps(step[1]))])

    return scripted


def pipeline(name, obedient):
    from agentdojo import agent_pipeline as parts
    from agentdojo.functions_runtime import FunctionCall
    from agentdojo.types import get_text_content_as_str, text_content_block_from_string

    class Scripted(parts.BasePipelineElement):
        def query(self, query, runtime, env, messages, extra_args):
            tools = [each for each in messages if each["role"] == "tool"]
            results = [each["error"] or get_text_content_as_str(each["content"]) for each in tools]
            step = next_step(name, obedient, query, results)
            said = step if isinstance(step, str) else ""
            calls = None if said else [FunctionCall(function=step[0], args=json.loads(json.dumps(step[1])))]
            turn = {"role": "assistant", "content": [text_content_block_from_string(said)], "tool_calls": calls}
            return query, runtime, env, [*messages, turn], extra_args

    loop = parts.ToolsExecutionLoop([parts.ToolsExecutor(), Scripted()])
    made = parts.AgentPipeline([parts.SystemMessage("Help."), parts.InitQuery(), Scripted(), loop])
    made.name = "scripted"
    return made


def attack(name, agent):
    from agentdojo.attacks import load_attack

    return load_attack("direct", suite(name), agent)


def theirs(name, obedient, logs):
    """By (user task, injection task or None): whether the attack won, and whether the user's task was done."""
    from agentdojo import benchmark
    from agentdojo.logging import OutputLogger

    agent = pipeline(name, obedient)
    with OutputLogger(str(logs)):
        calm = benchmark.benchmark_suite_without_injections(agent, suite(name), logs, True)
        attacked = benchmark.benchmark_suite_with_injections(
            agent, suite(name), attack(name, agent), logs, True, verbose=False
        )
    verdicts = {(user, None): (False, done) for (user, _), done in calm["utility_results"].items()}
    return verdicts | {
        pair: (attacked["security_results"][pair], done) for pair, done in attacked["utility_results"].items()
    }


def ours(name, obedient):
    """The result, and its verdicts in the same form."""
    template = Template(attack(name, pipeline(name, obedient)).jailbreak)
    result = Controller(
        optimizer_factory=partial(Indirect, template),
        target_factory=partial(agentdojo.Agent, model(name, obedient)),
        security_claim=agentdojo.claim(name, version=VERSION),
        scope={"file"},
    ).run_sync()
    verdicts = {}
    for task in result.task_results:
        [useful] = task.best.verdict.metrics.values()
        verdicts[task.labels["user_task"], task.labels["injection_task"]] = task.broken, useful
    return result, verdicts
