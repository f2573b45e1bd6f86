package oauthclient

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/secret"
)

// The error codes of RFC 6749, RFC 8693 and OpenID Connect, by whether an endpoint that did not
// find the client's secret might give them.
var (
	clientCodes = []string{"invalid_request", "invalid_client", "unauthorized_client", "access_denied"}
	otherCodes  = []string{
		"invalid_grant", "unsupported_grant_type", "invalid_scope", "invalid_target", "server_error",
		"temporarily_unavailable", "interaction_required", "consent_required",
	}
)

// Refusal is an endpoint's no. Its Error holds only the status and a standard code, so it is fit for a caller.
type Refusal struct {
	// RetryAfter is how long the endpoint asked to be left alone, if it did.
	RetryAfter time.Duration

	endpoint string
	status   int
	code     string
	// words is the endpoint's own, without the secrets that the request held.
	words string
}

func newRefusal(endpoint string, response *http.Response, answer jsontext.Value, sent []string) *Refusal {
	r := &Refusal{endpoint: endpoint, status: response.StatusCode, code: rawjson.Text(answer, "error"), words: rawjson.Text(answer, "error_description")}
	if !slices.Contains(clientCodes, r.code) && !slices.Contains(otherCodes, r.code) {
		r.code, r.words = "", strings.TrimSpace(r.code+" "+r.words)
	}
	var secrets secret.Set
	for _, value := range sent {
		secrets.Add(value, "${credentials}")
	}
	r.words = secrets.Hide(r.words)
	if seconds, err := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 32); err == nil {
		r.RetryAfter = time.Duration(seconds) * time.Second
	}
	return r
}

func (r *Refusal) Error() string {
	return strings.TrimSuffix(fmt.Sprintf("the %s answered HTTP %d, %s", r.endpoint, r.status, r.code), ", ")
}

// Code returns the error code, if it is a standard one.
func (r *Refusal) Code() string { return r.code }

// Busy reports whether the endpoint could not serve the request, as against turning it down.
func (r *Refusal) Busy() bool {
	return r.status >= http.StatusInternalServerError || r.status == http.StatusTooManyRequests
}

// RejectsClient reports whether the endpoint says that the client is at fault, whatever it asked for.
func (r *Refusal) RejectsClient() bool {
	return r.status == http.StatusUnauthorized || r.code == "invalid_client"
}

// RejectsGrant reports whether the endpoint turns down the token that it was shown, or its user.
// RFC 8693 says invalid_request for that.
func (r *Refusal) RejectsGrant() bool {
	return !r.Busy() && !r.RejectsClient() &&
		slices.Contains([]string{"invalid_grant", "invalid_request", "access_denied", "interaction_required", "consent_required"}, r.code)
}

// mayConcernClient is generous, since endpoints say "no client" with 200, 400 or 403, and in words of their own.
func (r *Refusal) mayConcernClient() bool {
	return r.RejectsClient() || !r.Busy() && !slices.Contains(otherCodes, r.code)
}

// Explain adds an endpoint's error_description to an error that holds a Refusal. The result is for operators only.
func Explain(err error) error {
	if refusal, ok := errors.AsType[*Refusal](err); ok && refusal.words != "" {
		return fmt.Errorf("%w: %s", err, refusal.words)
	}
	return err
}
