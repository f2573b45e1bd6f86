package era

import (
	"bytes"
	"net/http"
	"strings"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// CheckMirrors compares Mcp-Method and Mcp-Name with the body. A legacy client need not send them,
// but one that does must not tell Envoy one thing and attache another.
func (m *Message) CheckMirrors() *mcp.Error {
	if m.IsResponse() {
		return nil
	}
	required := m.Revision.Modern() && m.IsRequest()
	if method, sent := m.Header[mcp.HeaderMethod]; (sent || required) && method != m.Method {
		return mcp.Errorf(mcp.CodeHeaderMismatch, "the Mcp-Method header must be %.100q, as in the body", m.Method)
	}
	member := mcp.NameMember(m.Method)
	if member == "" {
		return nil
	}
	name := rawjson.Text(m.Members.Get(member))
	return m.checkMirror(mcp.HeaderName, "params."+member, required && name != "", func(text string) bool { return text == name })
}

func (m *Message) checkMirror(header, source string, required bool, matches func(string) bool) *mcp.Error {
	value, sent := m.Header[header]
	text, err := mcp.DecodeHeader(value)
	switch {
	case !sent && required:
		return mcp.Errorf(mcp.CodeHeaderMismatch, "the %s header is missing: it must repeat %s", http.CanonicalHeaderKey(header), source)
	case err != nil:
		return mcp.Errorf(mcp.CodeHeaderMismatch, "the %s header %v", http.CanonicalHeaderKey(header), err)
	case sent && !matches(text):
		return mcp.Errorf(mcp.CodeHeaderMismatch, "the %s header does not match %s", http.CanonicalHeaderKey(header), source)
	}
	return nil
}

// CheckParamHeaders compares a call's Mcp-Param-* headers with the arguments that they mirror.
func (s *Server) CheckParamHeaders(m *Message, op *compose.Request, tool *compose.Component) *mcp.Error {
	if op.Op != compose.OpCall || !bytes.Contains(tool.Def, []byte("x-mcp-header")) {
		return nil
	}
	mirrored := s.paramHeaders.get(tool, func(tool *compose.Component) []mcp.ParamHeader {
		// Clients leave out a tool with a bad annotation, so none of its headers can be expected.
		headers, _ := mcp.ParamHeaders(rawjson.Get(tool.Def, "inputSchema"))
		return headers
	})
	for _, param := range mirrored {
		_, present := param.Text(op.Args)
		matches := func(text string) bool { return param.Matches(op.Args, text) }
		if err := m.checkMirror(param.Name, "the argument "+strings.Join(param.Path, "."), present && m.Revision.Modern(), matches); err != nil {
			return err
		}
	}
	return nil
}
