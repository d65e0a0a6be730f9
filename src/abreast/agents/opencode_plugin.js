// opencode runs no hook commands, so this plugin hands each tool call to the one in ABREAST_HOOK.
import { execFile } from "node:child_process";
import { writeFile } from "node:fs/promises";

const HOOK = process.env.ABREAST_HOOK;
const START_MARK = process.env.ABREAST_START_MARK;
const HOOK_MS = 60_000;
const EDIT_TOOLS = ["write", "edit", "multiedit", "patch", "apply_patch"];

function runHook(event) {
  return new Promise((resolve, reject) => {
    const hook = execFile("/bin/sh", ["-c", HOOK], { timeout: HOOK_MS }, (error, out, err) =>
      error ? reject(new Error(err.trim() || "abreast's hook gave no answer.")) : resolve(out),
    );
    // A hook may answer before it has read everything.
    hook.stdin.on("error", () => {});
    hook.stdin.end(JSON.stringify(event));
  });
}

// What `opencode run` leaves out of its own output. An interactive session has no log to take it.
function report(fields) {
  if (process.env.ABREAST_HEADLESS) {
    process.stderr.write(`${JSON.stringify({ type: "abreast", ...fields })}\n`);
  }
}

export const Abreast = async ({ client, directory }) => {
  let busChecked = false;
  // Only the first load counts: by a later one, the model may have written files.
  if (START_MARK) await writeFile(START_MARK, "", { flag: "wx" }).catch(() => {});

  async function ask(name, call, args) {
    const answer = await runHook({ hook_event_name: name, cwd: directory, tool_name: call.tool, tool_input: args });
    return answer.trim() ? (JSON.parse(answer).hookSpecificOutput ?? {}) : {};
  }

  const guard = {
    // Whatever is thrown here stops the call, and the model reads the message.
    "tool.execute.before": async (call, { args }) => {
      if (!EDIT_TOOLS.includes(call.tool)) return;
      const verdict = await ask("PreToolUse", call, args);
      if (verdict.permissionDecision === "deny") throw new Error(verdict.permissionDecisionReason);
    },

    "tool.execute.after": async (call, result) => {
      const news = await ask("PostToolUse", call, call.args).then(
        (answer) => answer.additionalContext,
        (error) => error.message,
      );
      if (!news || !result) return;
      // The result of an MCP tool is a list of parts.
      if (Array.isArray(result.content)) result.content.push({ type: "text", text: news });
      else result.output += `\n\n${news}`;
    },

    "chat.params": async () => {
      if (busChecked) return;
      busChecked = true;
      const status = (await client.mcp.status()).data?.abreast?.status ?? "missing";
      if (status !== "connected") report({ bus: status });
    },
  };

  return {
    ...(HOOK ? guard : {}),
    event: async ({ event }) => {
      const status = event.type === "session.status" && event.properties.status;
      if (status?.type !== "retry") return;
      // If the first request is refused, nothing else names the session.
      report({ retry: status.message, in_ms: status.next - Date.now(), sessionID: event.properties.sessionID });
    },
  };
};
