package rule

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
)

// visible passes a list through Hides, unless its verdict waits for the request, and then through List.
func (f *filter) visible(ctx context.Context, call *compose.Call, components []*compose.Component) ([]*compose.Component, error) {
	if !f.principals.Match(call.Caller) {
		return components, nil
	}
	if f.hidesFromLists {
		components = f.hide(ctx, call, components)
	}
	if f.List == nil {
		return components, nil
	}
	return f.list(ctx, call, components)
}

// listed evaluates when for a component of a list. One for which it fails is hidden.
func (f *filter) listed(ctx context.Context, call *compose.Call, component *compose.Component) (bool, error) {
	if f.when == nil {
		return true, nil
	}
	return f.when.Eval(ctx, &template.Vars{Request: &compose.Request{Call: call}, Tool: component.Name, Server: component.Origin})
}

func (f *filter) hide(ctx context.Context, call *compose.Call, components []*compose.Component) []*compose.Component {
	why := f.Hides(call.Caller)
	if why == nil {
		return components
	}
	return compose.Where(components, func(component *compose.Component) bool {
		if !f.selects(component) || why(component) == "" {
			return true
		}
		applies, err := f.listed(ctx, call, component)
		return err == nil && !applies
	})
}

func (f *filter) explain(ctx context.Context, call *compose.Call, component *compose.Component) string {
	if !f.principals.Match(call.Caller) || !f.selects(component) {
		return ""
	}
	if applies, err := f.listed(ctx, call, component); err == nil && !applies {
		return ""
	}
	if why := f.Hides(call.Caller); why != nil && why(component) != "" {
		return why(component)
	}
	if f.Allows == nil {
		return ""
	}
	return f.Allows(call.Caller, component)
}

// judgeHidden returns a Judge that refuses what Hides would hide, and then runs the kind's own.
func (f *filter) judgeHidden(own compose.Stage) compose.Stage {
	return func(ctx context.Context, u *compose.Use) error {
		if why := f.Hides(u.Request.Caller); why != nil {
			if reason := why(u.Component); reason != "" {
				return &Violation{Reason: reason}
			}
		}
		if own == nil {
			return nil
		}
		return own(ctx, u)
	}
}

func (f *filter) list(ctx context.Context, call *compose.Call, components []*compose.Component) ([]*compose.Component, error) {
	var selected []*compose.Component
	var isSelected []bool
	components = compose.Where(components, func(component *compose.Component) bool {
		applies := f.selects(component)
		if applies {
			var err error
			if applies, err = f.listed(ctx, call, component); err != nil {
				return false
			}
		}
		isSelected = append(isSelected, applies)
		if applies {
			selected = append(selected, component)
		}
		return true
	})
	if selected == nil {
		return components, nil
	}
	kept, err := f.List(ctx, call.Caller, selected)
	violation, violated := errors.AsType[*Violation](err)
	switch {
	case err != nil && !violated:
		return nil, f.undecided(ctx, err)
	case f.Warns():
		f.logHidden(selected, kept)
		return components, nil
	case violated:
		return nil, f.Refuse(violation)
	}
	// What was kept takes the places of what was selected, so that the rest stays where it was.
	var shown []*compose.Component
	for i, component := range components {
		if !isSelected[i] {
			shown = append(shown, component)
		} else if len(kept) > 0 {
			shown, kept = append(shown, kept[0]), kept[1:]
		}
	}
	return shown, nil
}

func (f *filter) logHidden(selected, kept []*compose.Component) {
	var hidden []string
	for _, component := range selected {
		if !slices.ContainsFunc(kept, func(other *compose.Component) bool { return other.Key() == component.Key() }) {
			hidden = append(hidden, component.Name)
		}
	}
	if hidden != nil {
		f.Env.Log.Warn("a filter in warn mode would hide components",
			zap.String("filter", f.Kind), zap.String("rule", f.Shared.Name.Value), zap.Strings("names", hidden))
	}
}
