package upstream

import (
	"cmp"
	"fmt"
)

// childLimitError means that every child that an upstream may have is in use, or every one that this caller may.
type childLimitError struct {
	server string
	limit  int
}

func (e childLimitError) Error() string {
	return fmt.Sprintf("server %q is busy with as many callers as it has room for (max_children: %d); try again shortly", e.server, e.limit)
}

// maxChildrenEach lets a caller's calls finish in a child that is out of date, beside its successor.
const maxChildrenEach = 2

// makeRoomLocked stops an unused child so that a caller can have a new one: their own, whose variables
// are out of date, or else, at the limit, the one unused for longest.
func (u *Upstream) makeRoomLocked(caller string) error {
	if u.MaxChildren == 0 {
		return nil
	}
	var unused *session
	var ownBusy int
	for _, s := range u.sessions.Values() {
		switch own := caller != "" && s.key.caller == caller; {
		case own && s.users > 0:
			ownBusy++
		case own:
			u.sessions.Remove(s.key)
		case s.users == 0:
			unused = cmp.Or(unused, s)
		}
	}
	switch {
	case ownBusy >= maxChildrenEach:
		return childLimitError{u.Server, u.MaxChildren}
	case u.sessions.Len() < u.MaxChildren:
	case unused == nil:
		return childLimitError{u.Server, u.MaxChildren}
	default:
		u.sessions.Remove(unused.key)
	}
	return nil
}
