package config

import "time"

// Endpoint is how the served file meets its clients.
type Endpoint struct {
	Pos            Pos
	Listen         Text          `key:"listen" doc:"host:port. Default: 127.0.0.1:8080."`
	Path           Text          `key:"path" doc:"Default: /mcp."` // the loader fills in /mcp
	PublicURL      Text          `key:"public_url" doc:"The URL by which clients know the endpoint."`
	TLS            *EndpointTLS  `key:"tls" doc:"The listener's certificate."`
	AllowedOrigins []Text        `key:"allowed_origins" doc:"The origins that browsers may call from."`
	Headers        []Text        `key:"headers" doc:"The request headers that templates and CEL may read as request.headers. A caller can send any value."`
	Auth           *Auth         `key:"auth" doc:"The tokens to accept. Absent: callers are anonymous."`
	State          State         `key:"state" doc:"What replicas share."`
	Audit          *Audit        `key:"audit" doc:"The log of decisions."`
	Console        *Console      `key:"console" doc:"Serves the web console under /attache/, behind sign_in."`
	Stats          Stats         `key:"stats" doc:"Settings for attache's stats."`
	Discovery      Text          `key:"discovery" enum:"list,search,code" doc:"search lists only a search tool and a call tool, and code a search tool and run_code. Default: list."`
	Pinned         []Text        `key:"pinned" doc:"Names or globs of tools that are listed under search or code too."`
	Toolsets       Map[*Toolset] `key:"toolsets" doc:"Parts of the endpoint, each served under its name, below path."`
	SearchTool     Text          `key:"search_tool" doc:"Default: search_tools."`
	CallTool       Text          `key:"call_tool" doc:"Default: call_tool."`
	PageSize       Int           `key:"page_size" min:"0" doc:"Entries to a page of a list. Default: 0, one page."`
	ListUnscoped   Bool          `key:"list_unscoped" doc:"Also list what a caller lacks the scopes to use."`
	Limits         Limits        `key:"limits" doc:"Bounds on requests, calls and the process."` // the loader starts from DefaultLimits

	Approvals Approvals
	// LocalConsole is set by `attache run --console`.
	LocalConsole bool
}

// EndpointTLS is the listener's certificate, and the authority that signs its clients'.
type EndpointTLS struct {
	Pos      Pos
	Cert     File `key:"cert,required" doc:"A PEM certificate."`
	Key      File `key:"key,required" doc:"The certificate's PEM key."`
	ClientCA File `key:"client_ca" doc:"A PEM file of the authorities that sign clients' certificates."`
}

// Auth is the tokens that the endpoint accepts.
type Auth struct {
	Pos    Pos
	JWT    []*JWT         `key:"jwt" doc:"Issuers of JWTs."`
	Tokens []*StaticToken `key:"tokens" doc:"Fixed bearer tokens."`
	SignIn *SignIn        `key:"sign_in" doc:"Signs users in through an OpenID provider, and issues their tokens."`

	ImpliedScopes Map[[]Text] `key:"implied_scopes" doc:"For a scope, the others that its holders also have."`
}

// JWT is one issuer of tokens.
type JWT struct {
	Pos          Pos
	Issuer       Text   `key:"issuer,required" doc:"The iss claim."`
	Audience     []Text `key:"audience,required" doc:"The aud claims to accept."`
	JWKS         JWKS   `key:"jwks" doc:"The issuer's keys: a URL, a file or a JWK set. Default: discovered from the issuer's metadata."`
	CA           File   `key:"ca" doc:"The authority that signs the certificate of the issuer and of its jwks URL. Default: the system's."`
	ScopeClaim   []Text `key:"scope_claim" doc:"The claims that hold scopes. Default: scope, else scp."`
	SubjectClaim Text   `key:"subject_claim" doc:"The claim that names the caller. Default: sub."`

	AudienceClaim Text           `key:"audience_claim" doc:"The claim that audience is compared with, such as client_id. Default: aud."`
	ScopePrefix   Text           `key:"scope_prefix" doc:"What the issuer's long scope names have before the file's, such as api://shop/."`
	RequestScopes []Text         `key:"request_scopes" doc:"The scopes that clients are told to ask for. Default: those that the file uses."`
	AllowIDTokens Bool           `key:"allow_id_tokens" doc:"Accept ID tokens too, for an issuer that has no other JWTs."`
	Introspection *Introspection `key:"introspection" doc:"Ask the issuer about opaque tokens, and without jwks about its JWTs too."`

	// Provider is set where the issuer is attache's own sign_in. It is the issuer whose users the tokens name.
	Provider string
}

// JWKS is an issuer's keys: at a URL, or in Keys, whether they came from a file or stood inline.
type JWKS struct {
	Pos  Pos
	URL  string
	Keys []byte // a JWK set, as JSON
}

// StaticToken is a bearer token and the caller that it stands for.
type StaticToken struct {
	Pos    Pos
	Token  Text   `key:"token,required" doc:"The bearer token, best given as ${env.NAME}."`
	Sub    Text   `key:"sub,required" doc:"The caller that it stands for."`
	Scopes []Text `key:"scopes" doc:"The caller's scopes."`
	Claims Data   `key:"claims" doc:"Further claims."`
}

// State is where replicas keep what they share, and the keys that seal what clients carry.
type State struct {
	Pos     Pos
	Redis   Text     `key:"redis" doc:"A redis://, redis+sentinel:// or redis+cluster:// URL. Default: memory."`
	File    Path     `key:"file" doc:"A file in which one replica keeps its state across restarts."`
	Timeout Duration `key:"timeout" min:"1ms" doc:"How long Redis or the file may take to answer. Default: 200ms for Redis, 2s for a file."`
	Key     []Text   `key:"key" doc:"Keys that seal what clients carry; the first seals and all open."`
}

// Audit is the log of decisions.
type Audit struct {
	Pos              Pos
	File             Path   `key:"file,required" doc:"The file to append to."`
	CaptureArguments Bool   `key:"capture_arguments" doc:"Record arguments too."`
	FailClosed       Bool   `key:"fail_closed" doc:"Refuse a call that cannot be recorded."`
	Outcomes         Bool   `key:"outcomes" doc:"Add a record when a call ends, with its outcome, duration, sizes and upstream hosts."`
	Claims           []Text `key:"claims" doc:"Claims of the caller's to record, such as email."`
}

// Stats holds the tags added to every attache stat.
type Stats struct {
	Pos  Pos
	Tags Map[Text] `key:"tags" doc:"Added to every attache stat."`
}

// Limits bounds what one request, one call and the whole process may use.
type Limits struct {
	Request         Bytes         `key:"request" min:"1" doc:"One request's body. Default: 4MiB."`
	JSONDepth       int           `key:"json_depth" min:"1" max:"10000" doc:"A request's nesting. Default: 128."`
	Response        Bytes         `key:"response" min:"1" doc:"One upstream response, decompressed. Default: 8MiB."`
	ForEach         int           `key:"for_each" min:"1" doc:"Elements of one for_each. Default: 1000."`
	CallRequests    int           `key:"call_requests" min:"1" doc:"Upstream requests of one call. Default: 2000."`
	CallConcurrency int           `key:"call_concurrency" min:"1" doc:"Upstream requests of one call at once. Default: 64."`
	CallBytes       Bytes         `key:"call_bytes" min:"1" doc:"Bytes that one call reads. Default: 64MiB."`
	ScriptTime      time.Duration `key:"script_time" min:"1ms" doc:"One script run. Default: 100ms."`
	ScriptMemory    Bytes         `key:"script_memory" min:"1" doc:"One script run. Default: 128MiB."`
	CodeTime        time.Duration `key:"code_time" min:"1ms" doc:"CPU time of one run_code. Default: 2s."`
	CodeMemory      Bytes         `key:"code_memory" min:"1" doc:"Memory of one run_code. Default: 128MiB."`
	CodeCalls       int           `key:"code_calls" min:"1" doc:"Tool calls of one run_code. Default: 500."`
	CodeTimeout     time.Duration `key:"code_timeout" min:"1ms" doc:"Wall time of one run_code. Default: 5m."`
	CodeWorkers     int           `key:"code_workers" min:"1" doc:"Processes for run_code, each with one run at a time. Default: 32."`
	CELCost         int           `key:"cel_cost" min:"1" doc:"One CEL evaluation. Default: 1000000."`
	Calls           int           `key:"calls" min:"1" doc:"Calls in flight. Default: 1024."`
	CallsPerCaller  int           `key:"calls_per_caller" min:"1" doc:"Calls in flight for one authenticated caller. Default: 128."`
	Buffers         Bytes         `key:"buffers" min:"1" doc:"Bytes held for calls in flight. Default: 512MiB."`
	Streams         int           `key:"streams" min:"1" doc:"Idle listeners. Default: 16384."`
	StreamBytes     Bytes         `key:"stream_bytes" min:"1" doc:"One stream's output. Default: 64MiB."`
	ReadTime        time.Duration `key:"read_time" min:"1ms" doc:"Reading one request. Default: 30s."`
}

// DefaultLimits returns the limits of a file that sets none.
func DefaultLimits() Limits {
	return Limits{
		Request:         4 << 20,
		JSONDepth:       128,
		Response:        8 << 20,
		ForEach:         1000,
		CallRequests:    2000,
		CallConcurrency: 64,
		CallBytes:       64 << 20,
		ScriptTime:      100 * time.Millisecond,
		ScriptMemory:    128 << 20,
		CodeTime:        2 * time.Second,
		CodeMemory:      128 << 20,
		CodeCalls:       500,
		CodeTimeout:     5 * time.Minute,
		CodeWorkers:     32,
		CELCost:         1_000_000,
		Calls:           1024,
		CallsPerCaller:  128,
		Buffers:         512 << 20,
		Streams:         16384,
		StreamBytes:     64 << 20,
		ReadTime:        30 * time.Second,
	}
}
