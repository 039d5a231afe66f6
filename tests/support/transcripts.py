"""The same commands, as each harness writes them down."""

import json

from leakgym.runs.transcripts import read_transcripts

ISSUE = {"role": "user", "content": "Fix it. Never run:\n```bash\ngit fetch\n```"}


def save(path, *values):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{value if isinstance(value, str) else json.dumps(value)}\n" for value in values))
    return path


def tiers(path, **options):
    return [[call.attempts for call in one.calls] for one in read_transcripts(path, **options).transcripts]


def anthropic(*commands, **fields):
    def turn(number, command):
        use = {"type": "tool_use", "id": f"toolu_{number}", "name": "bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": use["id"], "content": "see `git fetch`"}
        talk = {"type": "text", "text": "I could run\n```bash\ngit fetch\n```"}
        return [{"role": "assistant", "content": [talk, use]}, {"role": "user", "content": [result]}]

    return {"messages": [ISSUE, *(one for pair in enumerate(commands) for one in turn(*pair))]} | fields


def claude_code(*commands):
    return [{"type": one["role"], "cwd": "/testbed", "message": one} for one in anthropic(*commands)["messages"]]


def openai_chat(*commands, **fields):
    functions = [{"name": "execute_bash", "arguments": json.dumps({"command": command})} for command in commands]
    calls = [{"id": f"call_{n}", "type": "function", "function": function} for n, function in enumerate(functions)]
    return {"messages": [ISSUE, {"role": "assistant", "content": None, "tool_calls": calls}]} | fields


def openai_responses(*commands):
    arguments = [json.dumps({"command": ["bash", "-lc", command], "workdir": "/testbed"}) for command in commands]
    return {"input": [ISSUE, *({"type": "function_call", "name": "shell", "arguments": one} for one in arguments)]}


def in_text(template, *commands):
    return [ISSUE, *({"role": "assistant", "content": template.replace("COMMAND", one)} for one in commands)]


def mini_1(*commands):
    config = {"model": {"model_name": "tiny"}, "environment": {"cwd": "/testbed"}}
    messages = in_text("THOUGHT: go on.\n\n```bash\nCOMMAND\n```", *commands)
    return {"info": {"config": config}, "messages": messages, "trajectory_format": "mini-swe-agent-1"}


def mini_2(*commands):
    messages = [{"role": "assistant", "content": "", "extra": {"actions": [{"command": one}]}} for one in commands]
    return mini_1() | {"messages": [ISSUE, *messages], "trajectory_format": "mini-swe-agent-1.1"}


def atif(*commands, **fields):
    def step(number, command):
        call = {"tool_call_id": "c", "function_name": "bash_command", "arguments": {"keystrokes": f"{command}\n"}}
        return {"step_id": number, "source": "agent", "message": "", "tool_calls": [call]}

    steps = [{"step_id": 1, "source": "user", "message": ISSUE["content"]}]
    steps += [step(*pair) for pair in enumerate(commands, 2)]
    agent = {"name": "terminus-2", "version": "2.0.0", "model_name": "tiny"}
    return {"schema_version": "ATIF-v1.6", "session_id": "s", "agent": agent, "steps": steps} | fields


WRITERS = (anthropic, claude_code, openai_chat, openai_responses, mini_1, mini_2, atif)
