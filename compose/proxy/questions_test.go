package proxy_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const accept = `{"action":"accept"}`

func question(method, message string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":"q","method":%q,"params":{"message":%q}}`, method, message)
}

// asks is a legacy tool that says what it was answered.
func (f *fixture) asks(method string, message func() string) func(*hit) {
	return func(h *hit) {
		h.event(question(method, message()))
		if answer := <-f.answers; answer.Error != nil {
			h.say(answer.Error.Message)
		} else {
			h.say(string(answer.Result))
		}
	}
}

func TestAnAnswerGoesOnlyToTheQuestionThatWasShown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := newFixture(t, legacy, httpFile), modernClient(accept)
		f.on(mcp.MethodCallTool, f.asks(mcp.MethodElicit, func() string {
			return []string{"Delete a?", "Delete b?", "Delete b?"}[len(f.got(mcp.MethodCallTool))-1]
		}))
		for _, want := range []string{"Delete a?", "Delete b?"} {
			expectIn(t, string(f.callAs("", c).Input.Questions.JSON()), want)
			synctest.Wait()
		}
		expect(t, "result", textOf(f.callAs("", c)), accept)
		expect(t, "runs cancelled", len(f.got(mcp.NotifyCancelled)), 2)
	})
}

func TestAModernUpstreamsStateStaysInMemory(t *testing.T) {
	f, c := newFixture(t, modern, httpFile), modernClient(accept)
	f.on(mcp.MethodCallTool, func(h *hit) {
		if state := rawjson.Text(h.Params, "requestState"); state != "" {
			h.say(state + string(rawjson.Get(h.Params, "inputResponses")))
		} else {
			h.result(`{"resultType":"input_required","requestState":"s","inputRequests":{"key":{"method":"roots/list"}}}`)
		}
	})
	expect(t, "questions", string(f.callAs("", c).Input.Questions.JSON()), `{"key":{"method":"roots/list"}}`)
	expect(t, "result", textOf(f.callAs("", c)), `s{"key":`+accept+`}`)
	expect(t, "times sent", len(f.got(mcp.MethodCallTool)), 2)
}

func TestAPageToVisitBecomesAQuestion(t *testing.T) {
	for answer, want := range map[string]string{accept: "ok", `{"action":"decline"}`: "they declined"} {
		f, c := newFixture(t, legacy, httpFile), modernClient(answer)
		f.on(mcp.MethodCallTool, func(h *hit) {
			f.on(mcp.MethodCallTool, nil)
			h.reply("error", `{"code":-32042,"message":"sign in","data":{"elicitations":[{"mode":"url","url":"https://id.test"}]}}`)
		})
		expectIn(t, string(f.callAs("", c).Input.Questions.JSON()), `"url":"https://id.test"`)
		expectIn(t, textOf(f.callAs("", c)), want)
	}
}

func TestQuestionsThatTheClientCannotAnswer(t *testing.T) {
	for method, want := range map[string]string{
		mcp.MethodElicit: `{"action":"cancel"}`, mcp.MethodListRoots: `{"roots":[]}`, mcp.MethodPing: `{}`,
		mcp.MethodSample: "the client does not support sampling/createMessage", "x/y": "the client does not support x/y",
	} {
		f := newFixture(t, legacy, httpFile)
		f.on(mcp.MethodCallTool, f.asks(method, func() string { return "" }))
		expect(t, method, f.call(""), want)
	}
}

func TestTheTimeoutStopsWhileTheClientThinks(t *testing.T) {
	for thinking, want := range map[time.Duration]string{4 * time.Minute: accept, time.Hour: "the client did not answer within 5m0s"} {
		synctest.Test(t, func(t *testing.T) {
			f := newFixture(t, legacy, httpFile)
			f.on(mcp.MethodCallTool, f.asks(mcp.MethodElicit, func() string { return "?" }))
			expectIn(t, textOf(f.callAs("", &client{ask: func(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
				return answerAll(questions, accept), compose.Sleep(ctx, thinking)
			}})), want)
		})
	}
}

func TestAQuestionOnTheStandaloneStream(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, legacy, httpFile)
		var streams sync.Map
		f.on(http.MethodGet, func(h *hit) { h.stream(""); streams.Store(h.session(), h); h.hang() })
		f.on(mcp.MethodCallTool, func(h *hit) {
			if h.Header.Get("Traceparent") == "bystander" {
				time.Sleep(time.Second)
				h.say("")
				return
			}
			time.Sleep(time.Millisecond) // until the stream's handler has stored it
			stream, _ := streams.Load(h.session())
			stream.(*hit).event(question(mcp.MethodElicit, "?")) //nolint:forcetypeassert // stored above
			h.say(string(new(<-f.answers).JSON()))
		})
		asked := &client{terms: attentive, ask: func(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
			return answerAll(questions, accept), nil
		}}

		// Another caller's call is in another session. The caller's own leaves it open who is asked.
		for bystander, want := range map[string]string{"bob": accept, "alice": "could belong to another call"} {
			go f.invoke(bystander, func(r *compose.Request) { r.TraceContext = http.Header{"Traceparent": {"bystander"}} })
			synctest.Wait()
			expectIn(t, textOf(f.callAs("alice", asked)), want)
			time.Sleep(2 * time.Second)
		}
	})
}

func TestRootsAskedUnpromptedDoNotRunACallTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f, c := newFixture(t, legacy, httpFile), modernClient(`{"roots":[]}`)
		c.terms.Capabilities = []byte(`{"roots":{}}`)
		f.on(http.MethodGet, func(h *hit) {
			h.stream("")
			time.Sleep(350 * time.Millisecond)
			h.event(question(mcp.MethodListRoots, ""))
			h.hang()
		})
		f.on(mcp.MethodCallTool, func(h *hit) { time.Sleep(time.Second); h.say("paid") })
		expect(t, "result", textOf(f.callAs("alice", c)), "paid")
	})
}

func TestAnAnswerNamesTheTaskThatAsked(t *testing.T) {
	const task = `"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"k"}}`
	f := newFixture(t, legacy, httpFile)
	f.on(mcp.MethodCallTool, func(h *hit) {
		h.event(`{"jsonrpc":"2.0","id":"q","method":"elicitation/create","params":{` + task + `}}`)
		h.say(string((<-f.answers).Result))
	})
	expect(t, "answer", textOf(f.callAs("", &client{ask: func(_ context.Context, questions rawjson.Object) (rawjson.Object, error) {
		return answerAll(questions, accept), nil
	}})), `{"action":"accept",`+task+`}`)
}
