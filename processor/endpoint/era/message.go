// Package era works out which revision of MCP a client speaks, checks its messages by that
// revision's rules, and words the server's lists, results and errors for it.
package era

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// maxMembers keeps a body of tiny members from taking many times its size once split. It does not
// apply to arguments.
const maxMembers = 1000

// routingKeys are the members of params on which attache decides what a request may do.
var routingKeys = []string{"name", "uri", "arguments", "ref", "argument", "taskId", "requestState", "inputResponses", "_meta"}

var supportedVersions = func() jsontext.Value {
	var versions []string
	for _, revision := range mcp.Revisions {
		versions = append(versions, string(revision))
	}
	return rawjson.Strings(versions)
}()

// IsLegacy reports whether a version is a served revision of the legacy era.
func IsLegacy(version string) bool {
	revision := mcp.Revision(version)
	return !revision.Modern() && slices.Contains(mcp.Revisions, revision)
}

// Message is a client's message, with the terms on which it was sent.
type Message struct {
	mcp.Message
	// Members, Meta and Ref are params, params._meta and params.ref, split.
	Members, Meta, Ref rawjson.Object
	// Header is that of the HTTP request, which may hold a batch of messages.
	Header  map[string]string
	Batched bool

	Revision     mcp.Revision
	Capabilities jsontext.Value
	LogLevel     string
}

// Negotiate reads the terms that the message itself declares. Where it leaves Revision empty and
// does not fail, the terms are those of a legacy session.
func (m *Message) Negotiate() *mcp.Error {
	if err := m.splitParams(); err != nil {
		return err
	}
	header, declared := m.Header[mcp.HeaderVersion], rawjson.Text(m.Meta.Get(mcp.MetaProtocolVersion))
	switch {
	case declared == "" && m.Method == mcp.MethodInitialize:
		m.Revision = offer(rawjson.Text(m.Members.Get("protocolVersion")))
	case header == string(mcp.Revision20260728), declared != "" && !IsLegacy(declared):
		m.Revision = mcp.Revision20260728
		return m.checkModern(header, declared)
	}
	return nil
}

func (m *Message) splitParams() (err *mcp.Error) {
	if m.Members, err = Split(m.Params, routingKeys...); err != nil {
		return err
	}
	if m.Ref, err = Split(m.Members.Get("ref"), "type", "name", "uri"); err != nil {
		return err
	}
	m.Meta, err = Split(m.Members.Get("_meta"))
	return err
}

// Split splits one of the protocol's own objects, whose routing keys must be spelled exactly.
func Split(object jsontext.Value, routing ...string) (rawjson.Object, *mcp.Error) {
	var split rawjson.Object
	for key, value := range rawjson.Members(object) {
		if err := mcp.CheckCase(key, routing...); err != nil {
			return nil, err
		}
		if len(split) == maxMembers {
			return nil, mcp.Errorf(mcp.CodeInvalidRequest, "params, and each object that MCP defines in it, may have at most %d members", maxMembers)
		}
		split = append(split, rawjson.Member{Key: key, Value: value})
	}
	return split, nil
}

// offer answers initialize, which belongs to the legacy era whatever the client asks for.
func offer(requested string) mcp.Revision {
	if IsLegacy(requested) {
		return mcp.Revision(requested)
	}
	return mcp.Revision20251125
}

// checkModern keeps the order that the specification's suite expects: _meta, header, version.
func (m *Message) checkModern(header, declared string) *mcp.Error {
	if !m.IsRequest() {
		return nil
	}
	m.Capabilities, m.LogLevel = m.Meta.Get(mcp.MetaClientCapabilities), rawjson.Text(m.Meta.Get(mcp.MetaLogLevel))
	switch {
	case declared == "":
		return mcp.InvalidParams("params._meta needs %s", mcp.MetaProtocolVersion)
	case m.Capabilities.Kind() != '{':
		return mcp.InvalidParams("params._meta needs %s, an object", mcp.MetaClientCapabilities)
	case m.LogLevel != "" && CheckLogLevel(m.LogLevel) != nil:
		return CheckLogLevel(m.LogLevel)
	case header != declared:
		return mcp.Errorf(mcp.CodeHeaderMismatch, "the MCP-Protocol-Version header must be %.40q, as in params._meta", declared)
	case declared != string(mcp.Revision20260728):
		return CheckVersion(declared)
	case m.Batched:
		return CheckBatch(m.Revision)
	}
	return nil
}

// CheckLogLevel refuses a level that the protocol does not have.
func CheckLogLevel(level string) *mcp.Error {
	if slices.Contains(mcp.LogLevels, level) {
		return nil
	}
	return mcp.InvalidParams("the log level %.40q is not one of %v", level, mcp.LogLevels)
}

// CheckVersion refuses a version that is named and not served.
func CheckVersion(requested string) *mcp.Error {
	if requested == "" || slices.Contains(mcp.Revisions, mcp.Revision(requested)) {
		return nil
	}
	err := mcp.Errorf(mcp.CodeUnsupportedVersion, "the protocol version %.40q is not supported", requested)
	err.Data = rawjson.Object{{Key: "supported", Value: supportedVersions}, {Key: "requested", Value: rawjson.String(requested)}}.JSON()
	return err
}

// CheckBatch refuses a batch in a revision that has none.
func CheckBatch(revision mcp.Revision) *mcp.Error {
	if revision == mcp.Revision20250326 {
		return nil
	}
	return mcp.Errorf(mcp.CodeInvalidRequest, "only revision %s has batches", mcp.Revision20250326)
}

// TakesTasks reports whether the client may be given a task.
func (m *Message) TakesTasks() bool {
	return m.Revision.Modern() && rawjson.Get(m.Capabilities, "extensions", mcp.ExtensionTasks).Kind() == '{'
}

// MissingCapability is the error for a modern request that needs the capability at path.
func MissingCapability(path ...string) *mcp.Error {
	required := rawjson.Set(nil, emptyObject, path...)
	err := mcp.Errorf(mcp.CodeMissingCapability, "the request needs the client capabilities %s", required)
	err.Data = rawjson.Object{{Key: "requiredCapabilities", Value: required}}.JSON()
	return err
}

// Name returns a revision's era, as the stats have it.
func Name(revision mcp.Revision) string {
	if revision.Modern() {
		return "modern"
	}
	return "legacy"
}
