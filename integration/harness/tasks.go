package harness

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
)

// NewTaskUpstream serves, until the test ends, a modern MCP server with the tasks extension, which
// the Go SDK lacks. Its tools are those that the conformance suite's tasks scenarios call.
func NewTaskUpstream(t testing.TB) *Backend {
	t.Helper()
	server := &taskServer{ctx: t.Context(), tasks: map[string]*upstreamTask{}}
	return NewBackend(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a body cut short fails to parse
		request, failure := mcp.Parse(body)
		response := mcp.Message{ID: request.ID, Error: failure}
		if failure == nil {
			response.Result, response.Error = server.answer(request)
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(response.JSON())
	})
}

type taskServer struct {
	ctx   context.Context
	mu    sync.Mutex
	tasks map[string]*upstreamTask
}

type upstreamTask struct {
	id      string
	created time.Time
	// It is working until due, then needs its questions answered, and then ends as end says.
	due                time.Time
	questions, answers rawjson.Object
	end                func(answers rawjson.Object) rawjson.Object
	cancelled          bool
}

var taskTools = []string{"greet", "slow_compute", "failing_job", "protocol_error_job", "confirm_delete", "multi_input", "test_tool_with_task"}

func (s *taskServer) answer(request mcp.Message) (jsontext.Value, *mcp.Error) {
	const cacheable = `"resultType":"complete","ttlMs":60000,"cacheScope":"public"`
	switch request.Method {
	case mcp.MethodDiscover:
		return fmt.Appendf(nil, `{%s,"supportedVersions":[%q],"capabilities":{"tools":{},"extensions":{%q:{}}}}`, cacheable, Modern, mcp.ExtensionTasks), nil
	case mcp.MethodListTools:
		var tools []jsontext.Value
		for _, name := range taskTools {
			tools = append(tools, fmt.Appendf(nil, `{"name":%q,"description":"A fixture for tasks.","inputSchema":{"type":"object"}}`, name))
		}
		return fmt.Appendf(nil, `{%s,"tools":%s}`, cacheable, rawjson.Array(tools...)), nil
	case mcp.MethodCallTool:
		return s.call(request.Params)
	case mcp.MethodGetTask, mcp.MethodUpdateTask, mcp.MethodCancelTask:
		return s.manage(request)
	}
	return nil, mcp.Errorf(mcp.CodeMethodNotFound, "unknown method")
}

func (s *taskServer) call(params jsontext.Value) (jsontext.Value, *mcp.Error) {
	name, args := rawjson.Text(params, "name"), rawjson.Get(params, "arguments")
	takesTasks := rawjson.Get(params, "_meta", mcp.MetaClientCapabilities, "extensions", mcp.ExtensionTasks) != nil
	task := &upstreamTask{id: rand.Text(), created: time.Now(), due: time.Now(), end: func(answers rawjson.Object) rawjson.Object {
		return completed(textResult("answered " + string(answers.JSON())))
	}}
	switch name {
	case "greet":
		return textResult("Hello, " + rawjson.Text(args, "name") + "!").JSON(), nil
	case "slow_compute":
		seconds, _ := strconv.ParseFloat(string(rawjson.Get(args, "seconds")), 64) // none means no wait
		result := textResult("computed " + rawjson.Text(args, "label"))
		task.due, task.end = task.due.Add(time.Duration(seconds*float64(time.Second))), func(rawjson.Object) rawjson.Object { return completed(result) }
		if !takesTasks {
			select {
			case <-time.After(time.Until(task.due)):
			case <-s.ctx.Done():
			}
			return result.JSON(), nil
		}
	case "failing_job":
		task.end = func(rawjson.Object) rawjson.Object {
			return completed(textResult("the job failed").With("isError", []byte("true")))
		}
	case "protocol_error_job":
		task.end = func(rawjson.Object) rawjson.Object {
			return taskStatus(mcp.TaskFailed).With("error", mcp.Errorf(mcp.CodeInternal, "the job crashed").JSON())
		}
	case "confirm_delete":
		task.questions = elicitations("confirm")
	case "multi_input":
		task.questions = elicitations("name", "confirm")
	case "test_tool_with_task":
		task.answers = rawjson.Split(rawjson.Get(params, "inputResponses"))
		if takesTasks && task.answers.Get("user_name") == nil {
			return fmt.Appendf(nil, `{"resultType":"input_required","inputRequests":%s}`, elicitations("user_name").JSON()), nil
		}
	default:
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "unknown tool")
	}
	if !takesTasks {
		return nil, &mcp.Error{
			Code: mcp.CodeMissingCapability, Message: "this tool runs only as a task",
			Data: rawjson.Set(nil, []byte("{}"), "requiredCapabilities", "extensions", mcp.ExtensionTasks),
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tasks[task.id] = task
	return task.describe(mcp.ResultTask, taskStatus(mcp.TaskWorking)), nil
}

func (s *taskServer) manage(request mcp.Message) (jsontext.Value, *mcp.Error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	task := s.tasks[rawjson.Text(request.Params, "taskId")]
	switch {
	case task == nil:
		return nil, mcp.Errorf(mcp.CodeInvalidParams, "unknown task")
	case request.Method == mcp.MethodGetTask:
		return task.describe(mcp.ResultComplete, task.status()), nil
	case request.Method == mcp.MethodCancelTask:
		task.cancelled = true
	}
	for key, answer := range rawjson.Members(rawjson.Get(request.Params, "inputResponses")) {
		task.questions, task.answers = task.questions.With(key, nil), task.answers.With(key, answer)
	}
	return []byte(`{"resultType":"complete"}`), nil
}

func (t *upstreamTask) status() rawjson.Object {
	switch {
	case t.cancelled:
		return taskStatus(mcp.TaskCancelled)
	case time.Now().Before(t.due):
		return taskStatus(mcp.TaskWorking).With("statusMessage", rawjson.String("computing"))
	case len(t.questions) > 0:
		return taskStatus(mcp.TaskInputRequired).With("inputRequests", t.questions.JSON())
	}
	return t.end(t.answers)
}

func (t *upstreamTask) describe(resultType string, status rawjson.Object) jsontext.Value {
	head := fmt.Appendf(nil, `{"resultType":%q,"taskId":%q,"createdAt":%q,"lastUpdatedAt":%q,"ttlMs":600000,"pollIntervalMs":50`,
		resultType, t.id, t.created.Format(time.RFC3339), time.Now().Format(time.RFC3339))
	return append(status.AppendMembers(head), '}')
}

func taskStatus(status string) rawjson.Object {
	return rawjson.Object{{Key: "status", Value: rawjson.String(status)}}
}

func completed(result rawjson.Object) rawjson.Object {
	return taskStatus(mcp.TaskCompleted).With("result", result.JSON())
}

func textResult(text string) rawjson.Object {
	return rawjson.Split(fmt.Appendf(nil, `{"resultType":"complete","content":[{"type":"text","text":%s}]}`, rawjson.String(text)))
}

func elicitations(keys ...string) rawjson.Object {
	var questions rawjson.Object
	for _, key := range keys {
		questions = questions.With(key, fmt.Appendf(nil, `{"method":"elicitation/create","params":{"message":"%s?",`+
			`"requestedSchema":{"type":"object","properties":{%[1]q:{"type":"string"}}}}}`, key))
	}
	return questions
}
