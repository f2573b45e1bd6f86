package sbproxy

allow if count(input.mcp.arguments) < 5
