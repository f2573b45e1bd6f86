package admission

import (
	"fmt"

	"github.com/attache-mcp/attache/internal/config"
)

// EnterServer refuses an admitted call whose server already has three quarters of the places that
// the others leave, so that slow upstreams cannot take them all. Unless it fails, LeaveServer must follow.
func (l *Load) EnterServer(server string, limits *config.Limits) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	held, free := l.perServer[server], limits.Calls-l.calls+1
	switch {
	case held > 0 && held >= 3*free:
		return fmt.Errorf("server %q has its share of the limit calls (%d)", server, limits.Calls)
	case l.perServer == nil:
		l.perServer = map[string]int{}
	}
	l.perServer[server]++
	return nil
}

// LeaveServer undoes EnterServer.
func (l *Load) LeaveServer(server string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.perServer[server]--; l.perServer[server] == 0 {
		delete(l.perServer, server)
	}
}
