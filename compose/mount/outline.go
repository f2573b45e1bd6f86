package mount

import (
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// section is a part whose instructions go under a heading, since they speak of components by the
// names that the part gave them. The server's own upstream has no heading.
type section struct {
	heading string
	part    *compose.Outline
}

// addInstructions appends the sections to the outline's own instructions.
func addInstructions(o *compose.Outline, sections []section) {
	own := o.Instructions
	join := func(texts []string) string {
		var added strings.Builder
		for i, text := range texts {
			switch {
			case text == "":
			case sections[i].heading == "":
				added.WriteString("\n\n" + text)
			default:
				added.WriteString("\n\n## " + sections[i].heading + "\n\n" + strings.TrimSpace(strings.ReplaceAll("\n"+text, "\n##", "\n###")))
			}
		}
		if added.Len() == 0 {
			return own
		}
		return strings.TrimSpace(strings.TrimSpace(own) + added.String())
	}
	known := make([]string, len(sections))
	for i, s := range sections {
		known[i] = s.part.Instructions
	}
	o.Instructions = join(known)
	if !slices.ContainsFunc(sections, func(s section) bool { return s.part.LiveInstructions != nil }) {
		return
	}
	o.LiveInstructions = func(ctx context.Context, call *compose.Call) string {
		texts := make([]string, len(sections))
		var asking sync.WaitGroup
		for i, s := range sections {
			asking.Go(func() { texts[i] = s.part.InstructionsFor(ctx, call) })
		}
		asking.Wait()
		return join(texts)
	}
}

// MayProxy reports whether an upstream among the parts could serve a URI, and whether the URI names that upstream's prefix.
func (p Parts) MayProxy(uri string) (may, byPrefix bool) {
	may = slices.ContainsFunc(p.Own, func(own compose.Server) bool { return own.Outline().Open[compose.Resource] })
	for _, mount := range p.Mounts {
		if !mount.Server.Outline().Open[compose.Resource] {
			continue
		}
		if _, below := mount.Prefix.inward(compose.Resource, uri); below && mount.Prefix.Name != "" {
			return true, true
		}
		may = may || mount.Prefix.Name == "" || mount.OnClash
	}
	return may, false
}

// absorb adds to o what a part brings, apart from its components and instructions. What is already there wins.
func absorb(o, part *compose.Outline) {
	o.Accounts = append(o.Accounts, part.Accounts...)
	for _, scope := range part.Scopes {
		o.Publish(scope)
	}
	for _, extension := range part.Extensions {
		settings := rawjson.Split(extension.Value)
		for key, value := range rawjson.Members(o.Extensions.Get(extension.Key)) {
			settings = settings.With(key, value)
		}
		o.Extensions = o.Extensions.With(extension.Key, settings.JSON())
	}
	for _, name := range part.Servers {
		if !slices.Contains(o.Servers, name) {
			o.Servers = append(o.Servers, name)
		}
	}
	for name, why := range part.PerCaller {
		o.NotePerCaller(name, why)
	}
	for kind, open := range part.Open {
		o.Open[kind] = o.Open[kind] || open
	}
}
