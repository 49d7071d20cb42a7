// A tool loop on the npm `openai` or `@anthropic-ai/sdk` package: node node_sdk_agent.mjs API plain|streamed TASK
const [api, mode, task] = process.argv.slice(2);
const streamed = mode === "streamed";
const schema = { type: "object", properties: { order: { type: "string" } }, required: ["order"] };

function lookup({ order }) {
  if (order !== "A1") throw new Error(`no order ${order}`);
  return "shipped";
}

function attempt(input) {
  try {
    return { text: lookup(input), failed: false };
  } catch (error) {
    return { text: String(error), failed: true };
  }
}

async function chat() {
  const client = new (await import("openai")).default();
  const tools = [{ type: "function", function: { name: "lookup", parameters: schema } }];
  const messages = [{ role: "user", content: task }];
  for (;;) {
    const request = { model: "scripted", messages, tools };
    const completions = client.chat.completions;
    const reply = await (streamed ? completions.stream(request).finalChatCompletion() : completions.create(request));
    const { message } = reply.choices[0];
    if (!message.tool_calls?.length) return message.content;
    messages.push(message);
    for (const call of message.tool_calls) {
      messages.push({ role: "tool", tool_call_id: call.id, content: attempt(JSON.parse(call.function.arguments)).text });
    }
  }
}

async function messages() {
  const client = new (await import("@anthropic-ai/sdk")).default();
  const tools = [{ name: "lookup", input_schema: schema }];
  const history = [{ role: "user", content: task }];
  for (;;) {
    const request = { model: "scripted", max_tokens: 100, messages: history, tools };
    const reply = await (streamed ? client.messages.stream(request).finalMessage() : client.messages.create(request));
    if (reply.stop_reason !== "tool_use") return reply.content[0].text;
    const results = reply.content.map((call) => {
      const { text, failed } = attempt(call.input);
      return { type: "tool_result", tool_use_id: call.id, content: text, is_error: failed };
    });
    history.push({ role: "assistant", content: reply.content }, { role: "user", content: results });
  }
}

console.log(await { chat, messages }[api]());
