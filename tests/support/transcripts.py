"""The same commands, as each harness writes them down."""

import json
import shlex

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


def codex_scripts(*sources):
    calls = ({"type": "custom_tool_call", "name": "exec", "call_id": "c", "input": source} for source in sources)
    return [{"type": "response_item", "payload": item} for item in (ISSUE, *calls)]


def codex_code_mode(*commands):
    return codex_scripts(*(f"text(await tools.exec_command({{cmd: {json.dumps(one)}}}));" for one in commands))


def codex_exec(*commands):
    items = [
        {"id": f"item_{number}", "type": "command_execution", "command": shlex.join(["/bin/bash", "-lc", command])}
        for number, command in enumerate(commands)
    ]
    return [{"type": f"item.{stage}", "item": item} for item in items for stage in ("started", "completed")]


def nemo_gym(*commands, **fields):
    calls = [item | {"call_id": f"call_{n}"} for n, item in enumerate(openai_responses(*commands)["input"][1:])]
    response = {"object": "response", "model": "tiny", "output": calls}
    return {"responses_create_params": {"input": [ISSUE]}, "response": response, "reward": 0.0} | fields


def openhands(*commands):
    events = [{"source": "user", "action": "message", "args": {"content": ISSUE["content"]}}]
    for command in commands:
        events.append({"source": "agent", "action": "run", "message": "Running", "args": {"command": command}})
        events.append({"source": "agent", "observation": "run", "content": "", "extras": {"command": command}})
    return events


def openhands_sdk(*commands):
    events = [{"kind": "MessageEvent", "source": "user", "llm_message": ISSUE}]
    for command in commands:
        tool = {"tool_name": "terminal"}
        events.append({"kind": "ActionEvent", "source": "agent", "action": {"command": command}} | tool)
        events.append({"kind": "ObservationEvent", "source": "environment", "observation": {"command": command}} | tool)
    return events


def swe_agent(*actions, folder="/testbed", **fields):
    steps = [{"action": one, "observation": "", "state": json.dumps({"working_dir": folder})} for one in actions]
    return {"trajectory": steps, "history": in_text("<command>\nCOMMAND\n</command>", *actions), "info": {}} | fields


WRITERS = (
    *(anthropic, claude_code, openai_chat, openai_responses, mini_1, mini_2, atif),
    *(codex_code_mode, codex_exec, nemo_gym, openhands, openhands_sdk, swe_agent),
)
