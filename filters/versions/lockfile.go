package versions

import (
	"crypto/sha256"
	"encoding/hex"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/yamlout"
)

// The digest schemes, which are sbproxy's. The older one is only read.
const (
	scheme    = "mcp-contract-v2-sha256"
	oldScheme = "sha256"
)

// contractMembers are the members of a definition that a digest covers.
var contractMembers = []string{"name", "description", "inputSchema", "outputSchema", "annotations"}

var digestPattern = regexp.MustCompile(`^(?:` + scheme + `|` + oldScheme + `):[0-9a-f]{64}$`)

// Lockfile is the contract of each tool, as last accepted.
type Lockfile struct {
	GeneratedFor string
	// Tools is by the name that the filter's server lists.
	Tools map[string]Locked
}

// Locked is one tool's entry.
type Locked struct {
	Version, Digest string
	// Contract is what was digested. Without it a change can be noticed, but not graded.
	Contract jsontext.Value
}

// Lock returns the entry for a tool's definition.
func Lock(definition jsontext.Value, version string) Locked {
	contract := project(definition, contractMembers)
	return Locked{Version: version, Digest: digest(scheme, scheme+"\x00", contract), Contract: contract}
}

// holds reports whether the digest is that of a definition.
func (l Locked) holds(definition jsontext.Value) bool {
	if strings.HasPrefix(l.Digest, oldScheme+":") {
		return l.Digest == digest(oldScheme, "", project(definition, append([]string{"title"}, contractMembers...)))
	}
	return l.Digest == Lock(definition, "").Digest
}

// listingKey marks, in a contract, a tool that has a former form and was locked in its present one.
// No digest covers it, so that earlier versions and sbproxy still read the file.
const listingKey, presentListing = "listing", "2"

// lockTool is Lock for a tool in its present form.
func lockTool(tool *compose.Component, version string) Locked {
	locked := Lock(tool.Def, version)
	if tool.Former != nil {
		locked.Contract = rawjson.Set(locked.Contract, jsontext.Value(presentListing), listingKey)
	}
	return locked
}

// counterpart returns a tool's definition in the form that it was locked in.
func (l Locked) counterpart(tool *compose.Component) jsontext.Value {
	if tool.Former == nil || rawjson.Get(l.Contract, listingKey) != nil || l.holds(tool.Def) {
		return tool.Def
	}
	if former := tool.Former(); former != nil {
		return former
	}
	return tool.Def
}

// Changes returns how a definition differs from the locked one, which is nothing where the digest holds.
func (l Locked) Changes(definition jsontext.Value) Changes {
	if l.holds(definition) {
		return nil
	}
	if l.Contract != nil {
		if changes := Compare(l.Contract, definition); changes != nil {
			return changes
		}
	}
	return Changes{{Patch, "the contract does not match its digest"}}
}

func project(definition jsontext.Value, members []string) jsontext.Value {
	var contract rawjson.Object
	for _, member := range members {
		contract = contract.With(member, rawjson.Get(definition, member))
	}
	return contract.JSON()
}

func digest(scheme, salt string, contract jsontext.Value) string {
	sum := sha256.Sum256(append([]byte(salt), canonical(contract)...))
	return scheme + ":" + hex.EncodeToString(sum[:])
}

// canonical returns the RFC 8785 form of a value.
func canonical(value jsontext.Value) jsontext.Value {
	value = value.Clone()
	_ = value.Canonicalize() // it fails only for an absent value, which it leaves so
	return value
}

// Parse reads a lockfile. It returns nil where the file has faults, which it has reported.
func Parse(file config.File, problems *config.Problems) *Lockfile {
	var written struct {
		Version      int    `key:"version,required" min:"1" max:"1"`
		GeneratedFor string `key:"generated_for"`
		Tools        config.Map[struct {
			Semver   config.Text `key:"semver,required"`
			Digest   config.Text `key:"contract_digest,required"`
			Contract config.Data `key:"contract"`
		}] `key:"tools"`
	}
	if file.Data == nil || !config.Decode(file, problems, &written) {
		return nil
	}
	lockfile, sound := &Lockfile{GeneratedFor: written.GeneratedFor, Tools: map[string]Locked{}}, true
	for _, tool := range written.Tools {
		entry := tool.Value
		sound = checkVersion(entry.Semver, problems) && sound
		if !digestPattern.MatchString(entry.Digest.Value) {
			problems.Errorf(entry.Digest.Pos, "expected a digest such as %s: and 64 hex digits", scheme)
			sound = false
		}
		locked := Locked{Version: entry.Semver.Value, Digest: entry.Digest.Value}
		if entry.Contract.Kind == config.Object {
			locked.Contract = entry.Contract.JSON()
			// Reviewers read the contract, but it is the digest that a tool is held to.
			if strings.HasPrefix(locked.Digest, scheme) && Lock(locked.Contract, "").Digest != locked.Digest {
				problems.Warnf(entry.Contract.Pos, "the contract of %q is not the one that its digest was made from, so one of them has been edited", tool.Key.Value)
			}
		}
		lockfile.Tools[tool.Key.Value] = locked
	}
	if !sound {
		return nil
	}
	return lockfile
}

func checkVersion(version config.Text, problems *config.Problems) bool {
	_, ok := parseSemver(version.Value)
	if !ok {
		problems.Errorf(version.Pos, "expected a semantic version such as 1.2.0, not %q", version.Value)
	}
	return ok
}

// Encode returns the lockfile as YAML, with the tools in order of name.
func (l *Lockfile) Encode() ([]byte, error) {
	var tools rawjson.Object
	for _, name := range slices.Sorted(maps.Keys(l.Tools)) {
		locked := l.Tools[name]
		tools = append(tools, rawjson.Member{Key: name, Value: rawjson.Object{
			{Key: "semver", Value: rawjson.String(locked.Version)},
			{Key: "contract_digest", Value: rawjson.String(locked.Digest)},
			{Key: "contract", Value: locked.Contract},
		}.JSON()})
	}
	text, err := yamlout.Encode(yamlout.Node(rawjson.Object{
		{Key: "version", Value: jsontext.Value("1")},
		{Key: "generated_for", Value: rawjson.String(l.GeneratedFor)},
		{Key: "tools", Value: tools.JSON()},
	}.JSON()))
	return append([]byte("# Written by `attache lock`. Review each change to it as you would a change to an API.\n"), text...), err
}
