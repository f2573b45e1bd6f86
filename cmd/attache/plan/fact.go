package plan

import (
	"slices"

	"github.com/attache-mcp/attache/internal/config"
)

// effect says which changes to a fact can open access. A changed one always can.
type effect int

const (
	// restricts opens access when it goes, and permits when it comes.
	restricts effect = iota
	permits
	either
)

// fact is something that holds in a file. The same fact has the same server and digest in both.
type fact struct {
	server, digest, what string
	effect               effect
}

// timing is the keys that say only how long to wait and how often to try.
var timing = []string{"timeout", "retry", "list_ttl", "idle_timeout"}

func digest(values ...any) string { return config.PortableFingerprint(timing, values...) }

// newFact returns the fact that what has these values.
func newFact(server, what string, effect effect, values ...any) fact {
	return fact{server, digest(what, values), what, effect}
}

// missing returns the facts of a that b lacks.
func missing(a, b []fact) []fact {
	held := map[fact]bool{}
	for _, f := range b {
		held[fact{server: f.server, digest: f.digest}] = true
	}
	return slices.DeleteFunc(slices.Clone(a), func(f fact) bool { return held[fact{server: f.server, digest: f.digest}] })
}

// compareFacts cannot know whether a changed fact allows more or less, so it counts that as opening.
func compareFacts(before, after []fact) (changes []Change) {
	added := missing(after, before)
	for _, old := range missing(before, after) {
		change := Change{old.server, old.what + " " + Removed, old.effect != permits}
		if at := slices.IndexFunc(added, func(f fact) bool { return f.server == old.server && f.what == old.what }); at >= 0 {
			change, added = Change{old.server, old.what + " " + Changed, true}, slices.Delete(added, at, at+1)
		}
		changes = append(changes, change)
	}
	for _, fresh := range added {
		changes = append(changes, Change{fresh.server, fresh.what + " " + Added, fresh.effect != restricts})
	}
	return changes
}
