// Package steps compiles and runs a workflow: requests and calls of other tools, in dependency order.
package steps

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/rest"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/secret"
)

const defaultConcurrency = 8

// Planner compiles the plans of one server, and holds what their steps share.
type Planner struct {
	Env *compose.Env
	// Credentials is nil for a server that has none. Client adds them, and the server's defaults.
	Credentials rest.Credentials
	Client      *rest.Client
	// Self returns the server whose tools a step can call. It is first used by Link.
	Self func() compose.Server

	// callers are the plans that call a tool.
	callers []*Plan
}

// NewPlanner returns the planner of env.Server.
func NewPlanner(env *compose.Env, credentials rest.Credentials, self func() compose.Server) *Planner {
	return &Planner{Env: env, Credentials: credentials, Client: rest.NewClient(env, rest.DefaultsOf(env.Server), credentials), Self: self}
}

// Owner is the tool, the resource or the list that a plan belongs to.
type Owner struct {
	// Name is the step name of its action, where it has one in place of steps.
	Name   string
	IsTool bool
	// ReadOnly says that none of its steps writes, whatever their methods.
	ReadOnly bool
	// TextOnly says that the body of that action is only passed on, as text.
	TextOnly bool
}

// Plan is compiled steps. It is safe for concurrent use.
type Plan struct {
	owner Owner
	// steps are in the order in which one at a time would run them.
	steps    []*step
	schedule schedule
	// implicit is set where the one step is the work's own action, which has no name to report.
	implicit bool
	// calls names the tools that the steps call.
	calls []config.Text
	// mountedSecrets is set where those may be a mounted server's.
	mountedSecrets *secret.Set
}

type step struct {
	name      string
	condition *template.Condition
	// needs holds the steps that must have succeeded, and reads those whose outcome it sees.
	needs, reads    []int
	continueOnError bool
	forEach         *template.JSON
	concurrency     int
	action          Action
}

// Compile compiles the action or the steps of a piece of work, which may have neither. scope is what
// its templates see apart from the steps, and after is what a template sees once they have run.
func (p *Planner) Compile(ctx context.Context, owner Owner, scope template.Scope, work *config.Work) (_ *Plan, after template.Scope) {
	sources := work.AllSteps(owner.Name)
	plan := &Plan{owner: owner, implicit: len(sources) > len(work.Steps)}
	if len(p.Env.Server.Mounts) > 0 {
		plan.mountedSecrets = p.Env.Tree.Secrets
	}
	var names []string
	for _, source := range sources {
		p.checkName(source.Name, names)
		names = append(names, source.Name.Value)
	}
	after = scope
	if names != nil {
		after.Roots, after.Steps, after.BodyOnly = after.Roots|template.Steps, names, bodyOnly(sources)
	}
	if !plan.implicit {
		scope = after
	}

	reads, waits := make([]template.Reads, len(sources)), make([][]int, len(sources))
	for i, source := range sources {
		scope.Reads = &reads[i]
		plan.steps = append(plan.steps, p.compileStep(ctx, scope, source))
		for _, need := range source.DependsOn {
			if !slices.Contains(names, need.Value) {
				p.Env.Problems.Errorf(need.Pos, "%q is not a step: expected one of %s%s", need.Value, strings.Join(names, ", "), config.Suggest(need.Value, names))
			}
		}
		waits[i] = indexes(names, config.Values(source.DependsOn), reads[i].Steps)
	}
	order, cycle := sortTasks(waits)
	if cycle != nil {
		p.Env.Problems.Errorf(sources[cycle[0]].Pos, "steps wait for each other in a cycle: %s", describeCycle(names, cycle))
		return plan, after
	}

	declared := plan.steps
	plan.steps, plan.schedule.width = nil, 1
	for _, i := range order {
		earlier, s := plan.names(), declared[i]
		if reads[i].AllSteps {
			reads[i].Steps = earlier
		}
		needs := config.Values(sources[i].DependsOn)
		s.needs, s.reads = indexes(earlier, needs), indexes(earlier, reads[i].Steps)
		plan.steps, plan.schedule.waits = append(plan.steps, s), append(plan.schedule.waits, indexes(earlier, needs, reads[i].Steps))
	}
	if work.Parallel.Value {
		plan.schedule.width = len(plan.steps)
	}
	for _, reach := range work.Reaches(p.Env.Server) {
		if reach.Tool.IsSet() {
			plan.calls = append(plan.calls, reach.Tool)
		}
	}
	if plan.calls != nil {
		p.callers = append(p.callers, plan)
	}
	return plan, after
}

func bodyOnly(sources []*config.Step) (names []string) {
	for _, source := range sources {
		if settings := config.Find[Settings](source.Action); settings != nil && settings.BodyOnly() || source.ForEach.IsSet() {
			names = append(names, source.Name.Value)
		}
	}
	return names
}

func (p *Planner) checkName(name config.Text, earlier []string) {
	switch {
	case !name.IsSet():
	case name.Value == "" || strings.ContainsAny(name.Value, "/[]"):
		p.Env.Problems.Errorf(name.Pos, "name: expected a step name, without /, [ or ]")
	case slices.Contains(earlier, name.Value):
		p.Env.Problems.Errorf(name.Pos, "there is already a step called %q", name.Value)
	}
}

func (p *Planner) compileStep(ctx context.Context, scope template.Scope, source *config.Step) *step {
	s := &step{name: source.Name.Value, continueOnError: source.ContinueOnError.Value, concurrency: source.Concurrency.Or(defaultConcurrency)}
	inner := scope
	s.forEach = template.CompileJSON(p.Env, scope, source.ForEach)
	if s.forEach != nil {
		inner = scope.With(template.Element)
		if kind := source.ForEach.Kind; kind != config.Array && (kind != config.String || !strings.HasPrefix(source.ForEach.Text, "${")) {
			p.Env.Problems.Errorf(source.ForEach.Pos, "for_each: expected a list, or a ${…} placeholder that gives one")
		}
	}
	for _, block := range source.Action { // more than one is an error already, and each may have others
		if settings, ok := block.Value.(Settings); ok {
			s.action = settings.Compile(ctx, p, inner)
		}
	}
	s.condition = template.CompileCondition(p.Env, scope.With(template.Rule), source.Condition)
	return s
}

// indexes returns where the wanted names stand among names, each once.
func indexes(names []string, wanted ...[]string) []int {
	var found []int
	for _, name := range slices.Concat(wanted...) {
		if at := slices.Index(names, name); at >= 0 && !slices.Contains(found, at) {
			found = append(found, at)
		}
	}
	return found
}

func describeCycle(names []string, cycle []int) string {
	var text strings.Builder
	for _, i := range cycle {
		text.WriteString(names[i] + " → ")
	}
	return text.String() + names[cycle[0]]
}

// CallsTools reports whether any step calls a tool.
func (p *Plan) CallsTools() bool { return p.calls != nil }

func (p *Plan) names() []string {
	var names []string
	for _, s := range p.steps {
		names = append(names, s.name)
	}
	return names
}

// LongestAttempt returns the longest timeout of any step.
func (p *Plan) LongestAttempt() (longest time.Duration) {
	for _, s := range p.steps {
		if timed, ok := s.action.(Timed); ok {
			longest = max(longest, timed.Timeout())
		}
	}
	return longest
}

// CheckBudget warns of retries that cannot begin within the whole call's timeout.
func (p *Plan) CheckBudget(budget time.Duration) {
	for _, s := range p.steps {
		if timed, ok := s.action.(Timed); ok {
			timed.CheckBudget(budget)
		}
	}
}
