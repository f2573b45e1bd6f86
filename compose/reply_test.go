package compose

import (
	"errors"
	"testing"
)

func TestNoSecretTurnsAFailureIntoASuccess(t *testing.T) {
	t.Parallel()
	r := &Request{Call: &Call{}, Op: OpCall}
	r.Secrets.Add("Error", "${env.WORD}")
	if reply := r.Reply(nil, errors.New("it failed")); !reply.Result.IsError() {
		t.Errorf("the result is %s", reply.Result.Members.JSON())
	}
}
