package declared

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/steps"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// listTimeout is short by default, since every other resource in the list waits for it.
const listTimeout = 5 * time.Second

// resourceList enumerates the resources of a template.
type resourceList struct {
	template *compose.Component
	work     *work
}

func (c *compiler) resourceList(ctx context.Context, component *compose.Component, source *config.ResourceList) *resourceList {
	if source == nil {
		return nil
	}
	work := source.Work
	work.Timeout = cmp.Or(work.Timeout, config.Duration{Value: listTimeout, Pos: source.Pos})
	compiled, _ := c.work(ctx, steps.Owner{Name: "list"}, template.Scope{Roots: template.Caller}, &work, longestCall)
	return &resourceList{component, compiled}
}

// listing is a static server whose templates also list resources, anew for each request.
type listing struct {
	*compose.Static
	env     *compose.Env
	outline compose.Outline
	lists   []*resourceList
}

func withLists(env *compose.Env, static *compose.Static, lists []*resourceList) compose.Server {
	if lists == nil {
		return static
	}
	l := &listing{Static: static, env: env, outline: *static.Outline(), lists: lists}
	l.outline.Open[compose.Resource] = true
	return l
}

// Outline implements compose.Server.
func (l *listing) Outline() *compose.Outline { return &l.outline }

// List implements compose.Server. A template whose list fails is logged, and lists nothing.
func (l *listing) List(ctx context.Context, call *compose.Call, kind compose.Kind) (*compose.Listing, error) {
	if kind != compose.Resource {
		return l.Static.List(ctx, call, kind)
	}
	found := make([][]*compose.Component, len(l.lists))
	var group sync.WaitGroup
	for i, list := range l.lists {
		if !call.Caller.Holds(list.template.Scopes) {
			continue
		}
		group.Go(func() {
			var err error
			if found[i], err = list.fetch(ctx, call); err != nil {
				l.env.Log.Warn("a resource template's list is left out, in whole or in part",
					zap.String("name", list.template.Name), zap.String("error", call.Secrets.Hide(err.Error())))
			}
		})
	}
	group.Wait()

	seen := map[string]bool{}
	all := slices.Concat(l.outline.Declared[compose.Resource], slices.Concat(found...))
	return &compose.Listing{Private: true, Components: slices.DeleteFunc(all, func(c *compose.Component) bool {
		repeated := seen[c.URI]
		seen[c.URI] = true
		return repeated
	})}, nil
}

// fetch returns the resources that it can, even where it also fails.
func (l *resourceList) fetch(ctx context.Context, call *compose.Call) (found []*compose.Component, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error: %v", cause)
		}
	}()
	request := &compose.Request{Call: call, Client: compose.Mute{}, Op: compose.OpRead, Kind: compose.Template, Key: l.template.URI}
	v, err := l.work.do(ctx, &template.Vars{Request: request, Tool: l.template.Name, Server: l.template.Origin})
	if err != nil {
		return nil, err
	}
	if v.JSON.Kind() != '[' {
		return nil, errors.New("expected an array of {uri, name}")
	}
	for index, entry := range rawjson.Elements(v.JSON) {
		if uri := rawjson.Text(entry, "uri"); l.template.Matches(uri) {
			found = append(found, l.instance(uri, entry))
		} else if err == nil {
			err = fmt.Errorf("entry %d has no uri that matches %s", index, l.template.URI)
		}
	}
	return found, err
}

// instance returns one entry as a resource. It takes only members of the right kind, since one
// null makes some clients refuse the whole list.
func (l *resourceList) instance(uri string, entry jsontext.Value) *compose.Component {
	def := rawjson.Object{
		{Key: "uri", Value: rawjson.String(uri)},
		{Key: "name", Value: rawjson.String(uri)},
		{Key: "mimeType", Value: rawjson.Get(l.template.Def, "mimeType")},
	}
	for key, value := range rawjson.Members(entry) {
		if kind, ok := instanceMembers[key]; ok && value.Kind() == kind {
			def = def.With(key, value)
		}
	}
	instance := *l.template
	instance.Kind, instance.URI, instance.InstanceOf, instance.Matches, instance.Def = compose.Resource, uri, l.template.URI, nil, def.JSON()
	return &instance
}

var instanceMembers = map[string]jsontext.Kind{
	"name": '"', "title": '"', "description": '"', "mimeType": '"', "size": '0', "annotations": '{', "icons": '[', "_meta": '{',
}
