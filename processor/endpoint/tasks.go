package endpoint

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/processor/endpoint/era"
	"github.com/attache-mcp/attache/processor/endpoint/input"
	"github.com/attache-mcp/attache/processor/endpoint/task"
)

func (x *exchange) taskOwner() task.Owner {
	return task.Owner{CallerID: x.owner(), Keys: x.gen.keys, Store: x.store(), Bus: x.endpoint.bus}
}

func needsTasks() response {
	return badRequest(era.MissingCapability("extensions", mcp.ExtensionTasks))
}

// onTask serves a method on the task that the request names, if it is the caller's.
func onTask(serve func(*request, *task.Record) (rawjson.Object, error)) func(*request) response {
	return func(r *request) response {
		if !r.TakesTasks() {
			return needsTasks()
		}
		record := r.x.taskOwner().Find(rawjson.Text(r.Members.Get("taskId")))
		if record == nil {
			return invalidParams("the task is unknown or has expired")
		}
		return r.x.resultOr(serve(r, record))
	}
}

func getTask(_ *request, record *task.Record) (rawjson.Object, error) { return record.Get() }

func cancelTask(_ *request, record *task.Record) (rawjson.Object, error) { return nil, record.Cancel() }

func updateTask(r *request, record *task.Record) (rawjson.Object, error) {
	answers, err := input.Answers(&r.Message)
	if err != nil {
		return nil, err
	}
	return nil, record.Answer(answers)
}

// finishTask stores what the call would have responded.
func (r *request) finishTask(running *task.Task, final response, outcome compose.Outcome) {
	var ending rawjson.Object
	switch {
	case errors.Is(context.Cause(r.ctx), errShutdown) && outcome != compose.OutcomeOK:
		ending = task.Failed(task.ErrReplicaStopped)
	case outcome == compose.OutcomeCancelled:
		ending = task.Cancelled()
	case final.err != nil:
		ending = task.Failed(final.err)
	default:
		ending = task.Completed(final.result)
	}
	if err := running.Finish(r.x.endpoint.life, r.call.ID, ending); err != nil {
		r.x.endpoint.log.Error("a task's result was lost", zap.String("call_id", r.call.ID), zap.String("error", r.call.Secrets.Hide(err.Error())))
	}
}
