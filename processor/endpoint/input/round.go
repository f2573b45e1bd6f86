package input

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/mcp"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/seal"
	"github.com/attache-mcp/attache/internal/state"
	"github.com/attache-mcp/attache/processor/endpoint/era"
)

const (
	// roundTTL is how long a client has to come back with its answers.
	roundTTL = 15 * time.Minute
	// maxCarried is the largest round that the client carries itself. A larger one is stored.
	maxCarried = 8 << 10
)

// round is what one round of a modern call hands to the next, sealed, as requestState.
type round struct {
	// Nonce names the round in the store, where it is marked as spent.
	Nonce string `json:"nonce"`
	// Stored says that all the rest is in the store.
	Stored bool `json:"stored,omitzero"`

	CallID  string                    `json:"call,omitzero"`
	Memory  map[string]jsontext.Value `json:"memory,omitzero"`
	Asked   []string                  `json:"asked,omitzero"`
	Answers jsontext.Value            `json:"answers,omitzero"`
}

// binding ties a state to its caller and to what they asked for, in whatever order of keys.
func (c *Call) binding() []string {
	digest := sha256.Sum256(rawjson.Sorted(c.Op.Args))
	return []string{"requestState", c.CallerID, c.Message.Method, c.Op.Key, string(digest[:])}
}

// Resume takes a modern retry's answers, and puts the call back as its last round left it. It fails
// with an *mcp.Error where the client is at fault, and otherwise with the store's error.
func (c *Call) Resume(ctx context.Context) error {
	if !c.Message.Revision.Modern() {
		return nil
	}
	given, err := Answers(c.Message)
	if err != nil {
		return err
	}
	sealed := c.Message.Members.Get("requestState")
	if sealed == nil || sealed.Kind() == 'n' {
		c.given = given // a server need not send state, so a client may answer without any
		return nil
	}
	last, err := c.spendRound(ctx, rawjson.Text(sealed))
	if errors.Is(err, state.ErrUnavailable) {
		return err
	}
	if err != nil {
		return mcp.InvalidParams("requestState %v", err)
	}
	c.Op.ID = last.CallID
	c.Op.Memory.Restore(last.Memory)
	c.given = rawjson.Split(last.Answers)
	for _, member := range given {
		if slices.Contains(last.Asked, member.Key) {
			c.given = c.given.With(member.Key, member.Value)
		}
	}
	return nil
}

// Answers returns a message's inputResponses.
func Answers(message *era.Message) (rawjson.Object, error) {
	value := message.Members.Get("inputResponses")
	answers, err := era.Split(value)
	if err != nil {
		return nil, mcp.InvalidParams("%v", err)
	}
	if value != nil && value.Kind() != '{' && value.Kind() != 'n' ||
		slices.ContainsFunc(answers, func(answer rawjson.Member) bool { return answer.Value.Kind() != '{' }) {
		return nil, mcp.InvalidParams("inputResponses must be an object of results")
	}
	return answers, nil
}

// spendRound opens a state, which works once.
func (c *Call) spendRound(ctx context.Context, sealed string) (*round, error) {
	last, err := c.openRound(sealed)
	if err != nil {
		return nil, err
	}
	first, err := c.Store.Claim(ctx, "round-spent:"+last.Nonce, []byte("1"), roundTTL)
	switch {
	case err != nil:
		return nil, err
	case !first:
		return nil, errors.New("has been used already")
	case !last.Stored:
		return last, nil
	}
	key := "round:" + last.Nonce
	stored, err := c.Store.Get(ctx, key)
	if err != nil {
		return nil, err
	}
	if stored == nil {
		return nil, seal.ErrExpired
	}
	_ = c.Store.Delete(ctx, key) // or else it expires
	return c.openRound(string(stored))
}

func (c *Call) openRound(sealed string) (*round, error) {
	content, err := c.Keys.Open(sealed, c.binding()...)
	if err != nil {
		return nil, err
	}
	var opened round
	return &opened, json.Unmarshal(content, &opened)
}

func (c *Call) sealRound(r *round) (string, error) {
	content, err := json.Marshal(r)
	return c.Keys.Seal(content, time.Now().Add(roundTTL), c.binding()...), err
}

// takeAnswers answers the questions from the retry, or ends the round with those still open.
func (c *Call) takeAnswers(questions rawjson.Object) (rawjson.Object, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var answers, open rawjson.Object
	for _, question := range questions {
		if answer := c.given.Get(question.Key); answer != nil {
			answers = append(answers, rawjson.Member{Key: question.Key, Value: answer})
		} else {
			open = append(open, question)
		}
	}
	for _, answer := range answers {
		if len(open) > 0 {
			c.partial = c.partial.With(answer.Key, answer.Value)
		} else {
			c.given, c.partial = c.given.With(answer.Key, nil), c.partial.With(answer.Key, nil)
		}
	}
	if len(open) > 0 {
		return nil, &compose.InputRequired{Questions: open}
	}
	return answers, nil
}

// Suspend ends a modern call's round, and returns the result that puts the questions to the client.
func (c *Call) Suspend(ctx context.Context, questions rawjson.Object) (rawjson.Object, error) {
	c.mu.Lock()
	next := &round{Nonce: rand.Text(), CallID: c.Op.ID, Memory: c.Op.Memory.Notes(), Answers: c.partial.JSON()}
	c.mu.Unlock()
	for _, question := range questions {
		next.Asked = append(next.Asked, question.Key)
	}
	sealed, err := c.sealRound(next)
	if err == nil && len(sealed) > maxCarried {
		if err = c.Store.Set(ctx, "round:"+next.Nonce, []byte(sealed), roundTTL); err == nil {
			sealed, err = c.sealRound(&round{Nonce: next.Nonce, Stored: true})
		}
	}
	result := rawjson.Object{{Key: "resultType", Value: rawjson.String(mcp.ResultInputRequired)}}
	if len(questions) > 0 {
		result = result.With("inputRequests", questions.JSON())
	}
	return result.With("requestState", rawjson.String(sealed)), err
}
