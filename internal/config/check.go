package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"net/url"
	"regexp"
	"slices"
)

// Checker finds the faults that involve several keys, or the form of a text, and need no compiling.
type Checker struct {
	*loader
	*Problems
	tree  *Tree
	names map[string]Pos
	limit timeLimit

	// Server is the server being checked.
	Server *Server
	// FirstRequest is where the server is told that it needs egress. See Requests.
	FirstRequest Pos
	// UsesDefaults is set by whatever starts from the server's defaults.
	UsesDefaults bool
	// UsesCredentials is set by whatever reads a credential source's answer itself, as a child's env may.
	UsesCredentials bool
}

func check(tree *Tree) {
	c := &Checker{loader: tree.loader, Problems: tree.loader.problems, tree: tree, names: map[string]Pos{}}
	c.endpoint(tree.Endpoint)
	c.checkServer(tree.Root, tree.Root.Pos)
}

// Check checks a block of server's that was decoded from a Raw.
func (t *Tree) Check(server *Server, block Checked) {
	c := &Checker{loader: t.loader, Problems: t.loader.problems, tree: t, Server: server, limit: maxTimeout}
	block.Check(c)
	c.needEgress()
}

// Given is a key, and where it was given, if it was.
type Given struct {
	key string
	pos Pos
}

func (g Given) isSet() bool { return g.pos != Pos{} }

// Key returns a key whose value stands at pos.
func Key(key string, pos Pos) Given { return Given{key, pos} }

// Pos returns where the key's value stands.
func (g Given) Pos() Pos { return g.pos }

// ListKey returns a key that holds a list, in the mapping at parent.
func ListKey[T any](key string, list []T, parent Pos) Given {
	if list == nil {
		return Given{key: key}
	}
	if len(list) > 0 {
		switch first := any(list[0]).(type) {
		case Text:
			return Given{key, first.Pos}
		case Selector:
			return Given{key, cmp.Or(first.Name.Pos, parent)}
		case Entry[Text]:
			return Given{key, first.Key.Pos}
		case Entry[Variable]:
			return Given{key, first.Key.Pos}
		}
	}
	return Given{key, parent}
}

// AtMostOne reports keys that exclude each other, and whether any of them is set.
func (c *Checker) AtMostOne(keys ...Given) bool {
	set := slices.DeleteFunc(slices.Clone(keys), func(g Given) bool { return !g.isSet() })
	for i := 1; i < len(set); i++ {
		c.Errorf(set[i].pos, "%s cannot be used with %s; expected only one of them", set[i].key, set[0].key)
	}
	return len(set) > 0
}

// ExactlyOne is AtMostOne, and also reports a mapping, called what, that has none of the keys.
func (c *Checker) ExactlyOne(mapping Pos, what string, keys ...Given) {
	var names []string
	for _, g := range keys {
		names = append(names, g.key)
	}
	if !c.AtMostOne(keys...) && !c.Attempted(mapping, names...) {
		c.Errorf(mapping, "%s needs one of %s", what, OrList(names))
	}
}

// Needs reports each of dependents that is set without needed.
func (c *Checker) Needs(mapping Pos, needed Given, dependents ...Given) {
	if needed.isSet() || c.Attempted(mapping, needed.key) {
		return
	}
	for _, dependent := range dependents {
		if dependent.isSet() {
			c.Errorf(dependent.pos, "%s has no effect without %s", dependent.key, needed.key)
		}
	}
}

// Form is a syntax for a text.
type Form struct {
	pattern *regexp.Regexp
	want    string
}

// NewForm returns the form of the texts that match pattern. want describes them in an error.
func NewForm(pattern, want string) Form { return Form{regexp.MustCompile(pattern), want} }

var (
	nameForm      = NewForm(`^[A-Za-z0-9_.-]{1,128}$`, "1 to 128 letters, digits, _, . or -")
	prefixForm    = NewForm(`^[A-Za-z0-9_-]{1,64}$`, "1 to 64 letters, digits, _ or -")
	separatorForm = NewForm(`^[A-Za-z0-9_.-]{0,8}$`, "up to 8 letters, digits, _, . or -")
	// RFC 6749's scope-token, which is also what may stand in a WWW-Authenticate challenge.
	scopeForm = NewForm(`^[!#-\[\]-~]+$`, "one scope, in ASCII with no spaces, quotes or backslashes (write several as a list)")
)

// Attempted reports whether one of the keys of a mapping was misspelt or had a faulty value. That
// has been reported, so the key should not also be called missing.
func (c *Checker) Attempted(mapping Pos, keys ...string) bool { return c.attempted(mapping, keys...) }

// Fits reports whether text has the form.
func (f Form) Fits(text string) bool { return f.pattern.MatchString(text) }

// Known reports whether a text was given and has its final value.
func (c *Checker) Known(text Text) bool { return text.IsSet() && !c.isUnresolved(text.Value) }

// Matches reports each text that does not have the form.
func (c *Checker) Matches(key string, want Form, texts ...Text) {
	for _, text := range texts {
		if c.Known(text) && !want.Fits(text.Value) {
			c.Errorf(text.Pos, "%s: expected %s, found %q", key, want.want, text.Value)
		}
	}
}

// url checks that text is an absolute URL of one of the schemes, and returns it if so. The error
// does not repeat the URL, which may hold a password.
func (c *Checker) url(key string, text Text, schemes ...string) *url.URL {
	if !c.Known(text) {
		return nil
	}
	parsed, err := url.Parse(text.Value)
	if err != nil || !slices.Contains(schemes, parsed.Scheme) || parsed.Hostname() == "" && parsed.Scheme != "unix" {
		c.Errorf(text.Pos, "%s: expected a URL that starts with %s://", key, OrList(schemes))
		return nil
	}
	return parsed
}

// WebURL checks that text is an http or https URL, and returns it if so.
func (c *Checker) WebURL(key string, text Text) *url.URL { return c.url(key, text, "https", "http") }

func (c *Checker) object(key string, data Data) {
	if data.IsSet() && data.Kind != Object {
		c.Errorf(data.Pos, "%s: expected a mapping", key)
	}
}

// Scopes checks scopes that a caller must hold.
func (c *Checker) Scopes(scopes []Text) {
	c.Matches("scope", scopeForm, scopes...)
	if len(scopes) > 0 && !c.hasAuth() {
		c.Errorf(scopes[0].Pos, "a scope needs endpoint.auth in the file being served: no anonymous caller can have one")
	}
}

func (c *Checker) hasAuth() bool {
	endpoint := c.tree.Endpoint
	return endpoint.Auth != nil || c.Attempted(endpoint.Pos, "auth") || c.Attempted(c.tree.Root.Pos, "endpoint")
}

func (c *Checker) certificates(key string, file File) {
	if file.Data != nil && !x509.NewCertPool().AppendCertsFromPEM(file.Data) {
		c.Errorf(file.Pos, "%s: %s holds no PEM certificate", key, file.Name)
	}
}

func (c *Checker) keyPair(cert, key File) {
	if cert.Data == nil || key.Data == nil {
		return
	}
	if _, err := tls.X509KeyPair(cert.Data, key.Data); err != nil {
		c.Errorf(cert.Pos, "%s and %s are not a PEM certificate and its key: %v", cert.Name, key.Name, err)
	}
}
