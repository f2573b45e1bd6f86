package account

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"maps"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/oauth2"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/compose/template"
	"github.com/attache-mcp/attache/internal/oauthclient"
	"github.com/attache-mcp/attache/internal/rawjson"
)

const (
	// requestTime bounds one request to the service.
	requestTime = 15 * time.Second
	// attemptLife is how long a user has to come back from the service.
	attemptLife       = 15 * time.Minute
	attemptsPerMinute = 10
	// longestLife bounds an expires_in, which might overflow.
	longestLife = 365 * 24 * time.Hour
)

// attempt is a user's trip to the service. Each has at most one for each server.
type attempt struct {
	State      string   `json:"state"`
	Verifier   string   `json:"verifier"`
	Discovered *service `json:"discovered,omitzero"`
}

// RedirectURI is where the service sends the browser back. Each server has its own, so that one
// service cannot pass off an answer as another's.
func (a *Account) RedirectURI() string { return a.PageURL() + "/callback" }

// Begin starts to connect the caller's account by OAuth, and returns where to send their browser.
func (a *Account) Begin(ctx context.Context, caller *compose.Caller) (string, error) {
	if wait, err := a.env.Store.Spend(ctx, a.key("attempts", caller.ID()), attemptsPerMinute, time.Minute); err != nil {
		return "", err
	} else if wait > 0 {
		return "", Mistake("You have tried this many times just now. Wait a minute, and try again.")
	}
	s, key := a.settings, a.key("attempt", caller.ID())
	trip := attempt{State: rand.Text(), Verifier: rand.Text() + rand.Text()}
	to := &service{AuthorizeURL: s.AuthorizeURL.Value, Resource: s.Resource.Value}
	if s.discovers() {
		// A service that has forgotten a client shows its own error, and the browser never comes back.
		unfinished, err := a.env.Store.Get(ctx, key)
		if err != nil {
			return "", err
		}
		if to, err = a.discoverClient(ctx, unfinished != nil); err != nil {
			a.report(err)
			return "", err
		}
		trip.Discovered = to
	}
	address, err := url.Parse(to.AuthorizeURL)
	if err != nil {
		return "", errors.New("the authorization endpoint is not a URL")
	}
	query := address.Query()
	for _, parameter := range s.Parameters {
		query.Set(parameter.Key.Value, parameter.Value.Value)
	}
	maps.Copy(query, url.Values{
		"response_type": {"code"}, "client_id": {cmp.Or(to.ClientID, s.ClientID.Value)}, "redirect_uri": {a.RedirectURI()},
		"scope": {a.scope(to)}, "resource": {to.Resource}, "state": {trip.State},
		"code_challenge": {oauth2.S256ChallengeFromVerifier(trip.Verifier)}, "code_challenge_method": {"S256"},
	})
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	address.RawQuery = query.Encode()
	return address.String(), a.set(ctx, key, trip, attemptLife)
}

func (a *Account) scope(at *service) string { return cmp.Or(strings.Join(a.Scopes(), " "), at.Scope) }

// Finish connects the account with what the service sent the caller's browser back with.
func (a *Account) Finish(ctx context.Context, caller *compose.Caller, reply url.Values) error {
	trip, err := a.endAttempt(ctx, caller, reply.Get("state"))
	switch {
	case err != nil:
		return err
	case !trip.Discovered.sent(reply):
		return Mistake("The answer came from another service than the one that you were sent to, so nothing was connected.")
	case reply.Get("error") == "access_denied":
		return Mistake("You did not allow access at the service, so nothing was connected.")
	case reply.Get("code") == "":
		return Mistake("The service did not give access. Try again, and if it still does not, tell whoever runs this server" + errorCode(reply) + ".")
	}
	answer, err := a.requestToken(ctx, trip.Discovered, url.Values{
		"grant_type": {"authorization_code"}, "code": {reply.Get("code")}, "redirect_uri": {a.RedirectURI()}, "code_verifier": {trip.Verifier},
	})
	if refusal, ok := errors.AsType[*oauthclient.Refusal](err); ok && refusal.Code() == "invalid_grant" {
		return Mistake("The service did not accept its code, which may have been used already or be too old. Try again.")
	} else if err != nil {
		return oauthclient.Explain(err)
	}
	a.keepClient(ctx, trip.Discovered)
	r := &record{Discovered: trip.Discovered}
	r.take(answer)
	return a.connect(ctx, caller, r)
}

// errorCode quotes the service's error only if it has the form of a code, and so cannot say anything else.
func errorCode(reply url.Values) string {
	code := reply.Get("error")
	if code == "" || len(code) > 40 || strings.Trim(code, "abcdefghijklmnopqrstuvwxyz_") != "" {
		return ""
	}
	return " that it said " + code
}

// endAttempt returns the caller's attempt that has this state, once.
func (a *Account) endAttempt(ctx context.Context, caller *compose.Caller, state string) (*attempt, error) {
	key := a.key("attempt", caller.ID())
	stored, err := a.env.Store.Get(ctx, key)
	if trip := opened[attempt](a, key, stored); trip != nil && subtle.ConstantTimeCompare([]byte(trip.State), []byte(state)) == 1 {
		var first bool
		first, err = a.env.Store.Swap(ctx, key, stored, nil, 0)
		if first {
			return trip, nil
		}
	}
	return nil, cmp.Or[error](err, Mistake("This is not the answer to your latest try: it is someone else's, too old, or already used. Nothing was connected."))
}

func newClient(tokenURL, id, secret string) *oauthclient.Client {
	return &oauthclient.Client{Endpoint: "token endpoint", URL: tokenURL, ID: id, Secret: secret}
}

// post sends a grant to the service that was discovered, or else to the file's.
func (a *Account) post(ctx context.Context, discovered *service, grant url.Values) (jsontext.Value, error) {
	s := a.settings
	client, resource := a.client, s.Resource.Value
	if d := discovered; d != nil {
		client, resource = newClient(d.TokenURL, cmp.Or(d.ClientID, s.ClientID.Value), cmp.Or(d.ClientSecret, s.ClientSecret.Value)), d.Resource
	}
	if resource != "" {
		grant.Set("resource", resource)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTime)
	defer cancel()
	return client.Post(ctx, a.env.Transport, nil, grant)
}

func (a *Account) requestToken(ctx context.Context, discovered *service, grant url.Values) (jsontext.Value, error) {
	answer, err := a.post(ctx, discovered, grant)
	if err == nil && rawjson.Text(answer, "access_token") == "" {
		err = errors.New("the token endpoint's answer has no access_token")
	}
	// That one user's grant is refused is no fault of the service's.
	if refusal, ok := errors.AsType[*oauthclient.Refusal](err); !ok || refusal.Busy() || refusal.RejectsClient() {
		a.report(err)
	}
	return answer, err
}

// take puts a token endpoint's answer in the record. What a refresh leaves out stays as it was.
func (r *record) take(answer jsontext.Value) {
	members := rawjson.Split(r.Answer)
	for key, value := range rawjson.Members(answer) {
		members = members.With(key, value)
	}
	r.Answer = members.With("token", members.Get("access_token")).With("refresh_token", nil).With("id_token", nil).JSON()
	r.RefreshToken = cmp.Or(rawjson.Text(answer, "refresh_token"), r.RefreshToken)
	r.Due, r.Expiry, r.Refused = time.Time{}, time.Time{}, false
	// Some endpoints write the number as a string.
	seconds, _ := strconv.ParseFloat(string(template.AppendText(nil, rawjson.Get(answer, "expires_in"))), 64)
	if seconds > 0 && r.RefreshToken != "" {
		life := time.Duration(min(seconds, longestLife.Seconds()) * float64(time.Second))
		r.Expiry = time.Now().Add(life - min(life/20, 10*time.Second))
		r.Due = r.Expiry.Add(-min(life/5, time.Minute))
	}
}
