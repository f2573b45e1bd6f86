package compose

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/outbound"
)

// Invoke takes a request through the pipeline of a server, records it if it is refused, and reports how it ended.
// Where inspect is set, it may refuse the request once the component is known.
func Invoke(ctx context.Context, server Server, r *Request, inspect func(*Component) error) (*Result, error) {
	p := &pipeline{request: *r}
	p.request.entry, p.request.inspect = nil, inspect // a handler may pass its own request on, for another component
	var traffic *outbound.Traffic
	if len(r.onEnd) > 0 {
		ctx, traffic = outbound.WithTraffic(ctx)
	}
	began := time.Now()
	result, err := p.runRounds(ctx, server)
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		refused := *r
		refused.entry = p.request.entry
		// A filter's refusal that comes up from a nested Invoke has been recorded there.
		previous := r.lastRefusal.Swap(refusal)
		if previous != refusal || refusal.Filter == "" {
			refused.recordRefusal(refusal)
		}
	}
	if (traffic != nil || r.Path != "") && Suspended(err) == nil {
		ending := Ending{Outcome: outcomeOfRun(result, err), Began: began, Took: time.Since(began), Result: result, Err: err, Traffic: traffic}
		p.request.reportEnd(ending)
		p.request.reportStep(r.entered, ending)
	}
	return result, err
}

// maxNesting bounds tools that call tools. A load rejects the cycles that it can see.
const maxNesting = 32

// CallTool makes a step's call to a tool of server, as the same caller and on the same budget.
// The step's name must tell it from every other call that this request makes.
func (r *Request) CallTool(ctx context.Context, server Server, step, tool string, args jsontext.Value) (*Result, error) {
	return invokeStep(ctx, server, r.stepRequest(step, tool, args))
}

func (r *Request) stepRequest(step, tool string, args jsontext.Value) *Request {
	step += "/"
	return &Request{
		Call: r.Call, Client: stepClient{r.Client, step},
		Op: OpCall, Kind: Tool, Key: tool, Args: args,
		Path: r.Path + step, entered: r.entered,
	}
}

func invokeStep(ctx context.Context, server Server, r *Request) (*Result, error) {
	if strings.Count(r.Path, "/") > maxNesting {
		return nil, fmt.Errorf("tools call tools more than %d deep", maxNesting)
	}
	return Invoke(ctx, server, r, nil)
}
