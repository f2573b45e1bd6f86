package versions

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
)

// semver is a version's major, minor and patch numbers.
type semver [3]int

var semverPattern = regexp.MustCompile(`^(\d{1,9})\.(\d{1,9})\.(\d{1,9})(?:[-+][\w.+-]+)?$`)

func parseSemver(text string) (version semver, ok bool) {
	parts := semverPattern.FindStringSubmatch(text)
	if parts == nil {
		return version, false
	}
	for i := range version {
		version[i], _ = strconv.Atoi(parts[i+1]) // the pattern admits only digits
	}
	return version, true
}

func (v semver) String() string { return fmt.Sprintf("%d.%d.%d", v[0], v[1], v[2]) }

// bump returns the grade of the step from one version to another, or None unless it is a step up.
func bump(from, to string) Grade {
	old, _ := parseSemver(from)
	now, _ := parseSemver(to)
	switch {
	case slices.Compare(now[:], old[:]) <= 0:
		return None
	case now[0] != old[0]:
		return Major
	case now[1] != old[1]:
		return Minor
	}
	return Patch
}

// next returns the least version that is a step of that grade from this one.
func next(from string, grade Grade) string {
	if grade == None {
		return from
	}
	version, _ := parseSemver(from)
	at := Major - grade
	version[at]++
	clear(version[at+1:])
	return version.String()
}
