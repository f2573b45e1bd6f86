// Package subscription runs the idle streams that tell a client of changes to lists, resources and tasks.
package subscription

import (
	"context"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/session"
)

// What one stream or session may follow, which bounds the memory of an idle stream.
const (
	maxNames     = 256
	maxNameBytes = 32 << 10
)

func checkNames(names []string) error {
	if len(names) > maxNames || len(strings.Join(names, "")) > maxNameBytes {
		return mcp.InvalidParams("one stream can follow at most %d resources and tasks, named in %d KiB", maxNames, maxNameBytes>>10)
	}
	return nil
}

func texts(array jsontext.Value) []string {
	var all []string
	for _, element := range rawjson.Elements(array) {
		all = append(all, rawjson.Text(element))
		if len(all) > maxNames {
			break
		}
	}
	return all
}

// Filter is what a modern client asks to be told of.
type Filter struct {
	lists         [len(lists)]bool
	uris, TaskIDs []string
}

// ParseFilter reads the notifications of subscriptions/listen, leaving out lists that are not offered.
func ParseFilter(notifications jsontext.Value, offers func(compose.Kind) bool) (Filter, error) {
	if notifications.Kind() != '{' {
		return Filter{}, mcp.InvalidParams("notifications must be an object")
	}
	f := Filter{uris: texts(rawjson.Get(notifications, "resourceSubscriptions")), TaskIDs: texts(rawjson.Get(notifications, "taskIds"))}
	for i, list := range lists {
		f.lists[i] = rawjson.Get(notifications, list.key).Kind() == 't' && offers(list.kinds[0])
	}
	return f, checkNames(slices.Concat(f.uris, f.TaskIDs))
}

// Set subscribes a legacy session to a resource, or unsubscribes it.
func Set(ctx context.Context, s *session.Session, uri string, subscribed bool) error {
	return s.ChangeSubscriptions(ctx, func(stored jsontext.Value) ([]string, error) {
		uris := texts(stored)
		switch {
		case !subscribed:
			uris = slices.DeleteFunc(uris, func(other string) bool { return other == uri })
		case !slices.Contains(uris, uri):
			uris = append(uris, uri)
		}
		return uris, checkNames(uris)
	})
}
