// Usage: client.mts 1|2 <sessions.json >outcomes.json
// Makes the calls of each session with that major version of the official TypeScript client.
import { json } from "node:stream/consumers";
import * as v2 from "@modelcontextprotocol/client";
import * as v2Stdio from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { SSEClientTransport } from "@modelcontextprotocol/sdk/client/sse.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

type Call = { id: string; name: string; description: string; arguments: Record<string, unknown> };
type Session = { transport: "http" | "sse" | "stdio"; url: string; command: string[]; timeout: number; calls: Call[] };
type Outcome = { result: unknown } | { error: string };

const info = { name: "differential", version: "1" };
// The clients log some remarks, which must stay out of the outcomes.
console.debug = console.error;

async function connect(session: Session): Promise<Client | v2.Client> {
	const [command, ...args] = session.command;
	const options = { timeout: session.timeout * 1000 };
	if (process.argv[2] === "1") {
		const client = new Client(info);
		const transports = {
			http: () => new StreamableHTTPClientTransport(new URL(session.url)),
			sse: () => new SSEClientTransport(new URL(session.url)),
			stdio: () => new StdioClientTransport({ command, args, stderr: "ignore" }),
		};
		await client.connect(transports[session.transport](), options);
		return client;
	}
	const client = new v2.Client(info);
	const transports = {
		http: () => new v2.StreamableHTTPClientTransport(new URL(session.url)),
		sse: () => new v2.SSEClientTransport(new URL(session.url)),
		stdio: () => new v2Stdio.StdioClientTransport({ command, args, stderr: "ignore" }),
	};
	await client.connect(transports[session.transport](), options);
	return client;
}

async function run(session: Session, outcomes: Record<string, Outcome>): Promise<void> {
	const options = { timeout: session.timeout * 1000 };
	const client = await connect(session);
	try {
		const tools: { name: string; description?: string }[] = [];
		let cursor: string | undefined;
		do {
			const page = await client.listTools({ cursor }, options);
			tools.push(...page.tools);
			cursor = page.nextCursor;
		} while (cursor);

		for (const call of session.calls) {
			const tool = tools.find((listed) => listed.name === call.name || listed.description === call.description);
			try {
				if (!tool) throw new Error("the tool is not listed");
				const params = { name: tool.name, arguments: call.arguments };
				const result =
					client instanceof Client ? client.callTool(params, undefined, options) : client.callTool(params, options);
				outcomes[call.id] = { result: await result };
			} catch (error) {
				outcomes[call.id] = { error: String(error) };
			}
		}
	} finally {
		await client.close();
	}
}

const outcomes: Record<string, Outcome> = {};
const sessions = (await json(process.stdin)) as Session[];
await Promise.all(
	sessions.map((session) =>
		run(session, outcomes).catch((error: unknown) => {
			for (const call of session.calls) outcomes[call.id] ??= { error: String(error) };
		}),
	),
);
// A transport that failed to connect may go on trying, and keep the process alive.
process.stdout.write(JSON.stringify(outcomes), () => process.exit());
