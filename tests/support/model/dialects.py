"""The four wire formats, each with the tool names of the CLI that speaks it."""

import json
import uuid

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 50


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


class Dialect:
    """A method for each kind of step returns the events of one streamed answer."""

    def __init__(self, body):
        self.body = body

    def finish(self, result):
        return self.say(json.dumps(result))


class Messages(Dialect):
    """Claude Code."""

    def tools(self):
        return [tool["name"] for tool in self.body.get("tools", [])]

    def results(self):
        lists = [m["content"] for m in self.body["messages"] if isinstance(m["content"], list)]
        return [block for blocks in lists for block in blocks if block["type"] == "tool_result"]

    def write(self, path, text):
        return self.call("Write", {"file_path": path, "content": text})

    def read(self, path):
        return self.call("Read", {"file_path": path})

    def shell(self, command):
        return self.call("Bash", {"command": command})

    def bus(self, tool, arguments):
        return self.call(f"mcp__abreast__{tool.replace('.', '_')}", arguments)

    def finish(self, result):
        return self.call("StructuredOutput", result)

    def call(self, tool, arguments):
        block = {"type": "tool_use", "id": _new_id("toolu"), "name": tool, "input": {}}
        return self._message(
            block, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}, "tool_use"
        )

    def say(self, text):
        return self._message({"type": "text", "text": ""}, {"type": "text_delta", "text": text}, "end_turn")

    def _message(self, block, delta, stop_reason):
        message = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": self.body["model"]}
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 0}
        return [
            {"type": "message_start", "message": {**message, "content": [], "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {
                "type": "message_delta",
                "delta": {"stop_reason": stop_reason},
                "usage": {"output_tokens": OUTPUT_TOKENS},
            },
            {"type": "message_stop"},
        ]


class Responses(Dialect):
    """Codex with a current model, which calls every tool from JavaScript that it sends to `exec`."""

    def tools(self):
        offered = [tool for holder in (self.body, *self.body["input"]) for tool in holder.get("tools") or []]
        return [tool.get("name") for group in offered for tool in group.get("tools", [group])]

    def results(self):
        return [item for item in self.body["input"] if item.get("type", "").endswith("_output")]

    def write(self, path, text):
        lines = "".join(f"+{line}\n" for line in text.splitlines())
        return self.call("apply_patch", f"*** Begin Patch\n*** Add File: {path}\n{lines}*** End Patch\n")

    def read(self, path):
        return self.shell(f"cat '{path}'")

    def shell(self, command):
        return self.call("exec_command", {"cmd": command, "login": False, "yield_time_ms": 30_000})

    def bus(self, tool, arguments):
        return self.call(f"mcp__abreast__{tool.replace('.', '_')}", arguments)

    def call(self, tool, arguments):
        code = f'// @exec: {{"yield_time_ms": 120000}}\ntext(await tools.{tool}({json.dumps(arguments)}))'
        return self._response(
            {"type": "custom_tool_call", "call_id": _new_id("call"), "name": "exec", "input": code}
        )

    def delegate(self, task):
        arguments = json.dumps({"task_name": "part", "message": task})
        call = {"type": "function_call", "call_id": _new_id("call"), "name": "spawn_agent"}
        return self._response({**call, "namespace": "collaboration", "arguments": arguments})

    def say(self, text):
        content = [{"type": "output_text", "text": text}]
        return self._response(
            {"type": "message", "role": "assistant", "id": _new_id("msg"), "content": content}
        )

    def _response(self, item):
        usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS}
        response = {"id": _new_id("resp"), "usage": {**usage, "total_tokens": sum(usage.values())}}
        return [
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        ]


class GenerateContent(Dialect):
    """Gemini CLI."""

    def tools(self):
        return [
            f["name"] for group in self.body.get("tools", []) for f in group.get("functionDeclarations", [])
        ]

    def results(self):
        return [
            part for turn in self.body["contents"] for part in turn["parts"] if "functionResponse" in part
        ]

    def write(self, path, text):
        return self.call("write_file", {"file_path": path, "content": text})

    def read(self, path):
        return self.call("read_file", {"file_path": path})

    def shell(self, command):
        return self.call("run_shell_command", {"command": command})

    def bus(self, tool, arguments):
        return self.call(f"mcp_abreast_{tool}", arguments)

    def call(self, tool, arguments):
        return [self._chunk({"functionCall": {"name": tool, "args": arguments}}, finishReason="STOP")]

    def say(self, text):
        half = len(text) // 2
        return [self._chunk({"text": text[:half]}), self._chunk({"text": text[half:]}, finishReason="STOP")]

    def _chunk(self, part, **ending):
        usage = {"promptTokenCount": INPUT_TOKENS, "candidatesTokenCount": OUTPUT_TOKENS}
        return {
            "candidates": [{"content": {"role": "model", "parts": [part]}, **ending}],
            "usageMetadata": {**usage, "totalTokenCount": sum(usage.values())},
        }


class ChatCompletions(Dialect):
    """opencode."""

    def tools(self):
        return [tool["function"]["name"] for tool in self.body.get("tools", [])]

    def results(self):
        return [message for message in self.body["messages"] if message["role"] == "tool"]

    def write(self, path, text):
        return self.call("write", {"filePath": path, "content": text})

    def read(self, path):
        return self.call("read", {"filePath": path})

    def shell(self, command):
        return self.call("bash", {"command": command, "description": "Run a command"})

    def bus(self, tool, arguments):
        return self.call(f"abreast_{tool.replace('.', '_')}", arguments)

    def call(self, tool, arguments):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        calls = [{"index": 0, "id": _new_id("call"), "type": "function", "function": function}]
        return self._chunks({"tool_calls": calls}, "tool_calls")

    def say(self, text):
        return self._chunks({"content": text}, "stop")

    def _chunks(self, delta, finish_reason):
        usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
        return [{"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}], "usage": usage}]


BY_ENDPOINT = {
    "/messages": Messages,
    "/invoke-with-response-stream": Messages,
    "/responses": Responses,
    ":streamGenerateContent": GenerateContent,
    "/chat/completions": ChatCompletions,
}
