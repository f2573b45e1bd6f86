package envoy

import (
	"fmt"
	"strings"

	"golang.org/x/mod/semver"
)

// Version is a release of Envoy or of a control plane, such as 1.40. Patch releases change no configuration.
type Version string

// The range of Envoy releases that attache is tested with.
const (
	Oldest Version = "1.37"
	Newest Version = "1.40"
)

// The first releases with features that the configuration uses where it can.
const (
	// GuardsAddresses can refuse private addresses, and keep a proxy's tunnels apart by their target.
	GuardsAddresses Version = "1.39"
	closesUnread    Version = "1.40"
	scopesStats     Version = "1.39"
	setsGauges      Version = "1.38"
)

// ParseVersion reads a version such as 1.40, v1.40.2 or 1.41.0-dev.
func ParseVersion(text string) (Version, error) {
	release, _, _ := strings.Cut(strings.TrimPrefix(text, "v"), "-")
	if !semver.IsValid("v" + release) {
		return "", fmt.Errorf("%q is not a version such as %s", text, Newest)
	}
	return Version(semver.MajorMinor("v" + release)[1:]), nil
}

// UnmarshalText lets a Version be a flag.
func (v *Version) UnmarshalText(text []byte) (err error) {
	*v, err = ParseVersion(string(text))
	return err
}

func (v Version) String() string { return string(v) }

// Before reports whether v is older than other.
func (v Version) Before(other Version) bool {
	return semver.Compare("v"+string(v), "v"+string(other)) < 0
}

// Supported fails for an Envoy that cannot stream a reply from the processor.
func (v Version) Supported() error {
	if v.Before(Oldest) {
		return fmt.Errorf("attache needs Envoy %s or later, and this is %s", Oldest, v)
	}
	return nil
}
