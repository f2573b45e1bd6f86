package rule

import "github.com/attache-mcp/attache/internal/config"

// Info is what plan and test need to know of a filter without running it. The zero value is the
// cautious one: plan counts any change to such a filter as opening access.
type Info struct {
	// Principals are the callers that its own keys tell apart, besides those of Settings.
	Principals []Principal
	// OnlyHides is set where the lists that callers get show all that it does.
	OnlyHides bool
	// Allows and Denies are its entries that can only show more and only show less, and Rest is the
	// other keys that bear on access. Where Rest is nil, all its keys do.
	Allows, Denies []string
	Rest           any
	// Rewrites is set where it may change a request, so that even adding it can open access.
	Rewrites bool
	// File is the content of a file that holds its rules.
	File []byte
	// Reaches are the requests that it makes.
	Reaches []config.Reach
	// Lockfile is where it records the tools' definitions.
	Lockfile config.Path
}

// Describe returns the Info of a kind's own keys, which give it by a method of that name.
func Describe(own any) Info {
	if described, ok := own.(interface{ Describe() Info }); ok {
		return described.Describe()
	}
	return Info{}
}
