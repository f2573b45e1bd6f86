// Usage: signin.mts URL 1|2
// For each line of input, calls the tool of that name with that major version of the official TypeScript client,
// and prints "result TEXT". Where the user must sign in first, it prints "open URL" and waits for the browser.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { createInterface } from "node:readline";
import * as v2 from "@modelcontextprotocol/client";
import { type OAuthClientProvider, UnauthorizedError } from "@modelcontextprotocol/sdk/client/auth.js";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [address, version] = process.argv.slice(2);
const info = { name: `TypeScript ${version}`, version: "1" };

const listener = createServer((request, response) => {
	const url = new URL(request.url ?? "", "http://127.0.0.1");
	response.end("Signed in.");
	if (url.pathname === "/callback") listener.emit("answer", url.searchParams);
});
await once(listener.listen(0, "127.0.0.1"), "listening");
const redirectUrl = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`;

const kept: {
	client?: v2.StoredOAuthClientInformation;
	tokens?: v2.StoredOAuthTokens;
	discovery?: v2.OAuthDiscoveryState;
	verifier?: string;
} = {};

const provider: v2.OAuthClientProvider = {
	redirectUrl,
	clientMetadata: { client_name: info.name, redirect_uris: [redirectUrl] },
	clientInformation: () => kept.client,
	saveClientInformation: (client) => void Object.assign(kept, { client }),
	tokens: () => kept.tokens,
	saveTokens: (tokens) => void Object.assign(kept, { tokens }),
	discoveryState: () => kept.discovery,
	saveDiscoveryState: (discovery) => void Object.assign(kept, { discovery }),
	codeVerifier: () => kept.verifier ?? "",
	saveCodeVerifier: (verifier) => void Object.assign(kept, { verifier }),
	invalidateCredentials: () => void Object.assign(kept, { tokens: undefined }),
	redirectToAuthorization: (url) => console.log("open", url.href),
};

async function connect(): Promise<Client | v2.Client> {
	const client = version === "1" ? new Client(info) : new v2.Client(info);
	const transport =
		version === "1"
			? new StreamableHTTPClientTransport(new URL(address), { authProvider: provider as OAuthClientProvider })
			: new v2.StreamableHTTPClientTransport(new URL(address), { authProvider: provider });
	try {
		await client.connect(transport as StreamableHTTPClientTransport & v2.StreamableHTTPClientTransport);
		return client;
	} catch (error) {
		if (!(error instanceof UnauthorizedError || error instanceof v2.UnauthorizedError)) throw error;
	}
	const [answer] = (await once(listener, "answer")) as [URLSearchParams];
	if (transport instanceof v2.StreamableHTTPClientTransport) await transport.finishAuth(answer);
	else await transport.finishAuth(answer.get("code") ?? "");
	return connect();
}

for await (const name of createInterface(process.stdin)) {
	const client = await connect();
	const { content } = await client.callTool({ name, arguments: {} });
	await client.close();
	console.log("result", ...(content as { text: string }[]).map((part) => part.text));
}
listener.close();
