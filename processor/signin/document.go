package signin

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/attache-mcp/attache/internal/issuer"
	"github.com/attache-mcp/attache/internal/outbound"
)

const (
	maxDocumentURL   = 512
	maxDocumentBytes = 16 << 10
	maxDocumentAge   = 10 * time.Minute
	keptDocuments    = 256
	fetchesAtOnce    = 32
)

// documents fetches the metadata of clients whose id is its URL.
type documents struct {
	transport http.RoundTripper
	fetches   *semaphore.Weighted
	kept      *lru.Cache[string, keptDocument]
}

type keptDocument struct {
	client *client
	expiry time.Time
}

// documentError is a fault that the client's author may be told of. It reads on from "the document".
type documentError string

func (e documentError) Error() string { return string(e) }

func newDocuments(transport http.RoundTripper) *documents {
	kept, _ := lru.New[string, keptDocument](keptDocuments) // the size is positive
	return &documents{transport, semaphore.NewWeighted(fetchesAtOnce), kept}
}

func (d *documents) get(ctx context.Context, id string) (*client, error) {
	if kept, _ := d.kept.Get(id); time.Now().Before(kept.expiry) {
		return kept.client, nil
	}
	if !validDocumentURL(id) {
		return nil, documentError("must be at an https URL with a path, and with no user, fragment or dot segment")
	}
	ctx, cancel := context.WithTimeout(ctx, issuer.Timeout)
	defer cancel()
	if d.fetches.Acquire(ctx, 1) != nil {
		return nil, errors.New("too many documents are being fetched")
	}
	defer d.fetches.Release(1)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, id, nil)
	if err != nil {
		return nil, err
	}
	request.Header.Set("accept", "application/json")
	response, err := d.transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	outbound.Decompress(response)
	if response.StatusCode != http.StatusOK {
		return nil, documentError(fmt.Sprintf("was answered with HTTP %d, and no redirect is followed", response.StatusCode))
	}
	c, err := readDocument(response.Body, id)
	if err == nil {
		d.kept.Add(id, keptDocument{c, time.Now().Add(freshFor(response.Header))})
	}
	return c, err
}

func validDocumentURL(id string) bool {
	address, err := parseRedirect(id)
	return err == nil && len(id) <= maxDocumentURL && address.Scheme == "https" && len(address.Path) > 1 &&
		path.Clean(address.Path) == strings.TrimSuffix(address.Path, "/")
}

func readDocument(body io.Reader, id string) (*client, error) {
	var document struct {
		ID           string   `json:"client_id"`
		Name         string   `json:"client_name"`
		RedirectURIs []string `json:"redirect_uris"`
		AuthMethod   string   `json:"token_endpoint_auth_method"`
		AuthMethods  []string `json:"token_endpoint_auth_methods_supported"`
	}
	switch err := json.UnmarshalRead(io.LimitReader(body, maxDocumentBytes), &document); {
	case err != nil || document.Name == "" || len(document.RedirectURIs) == 0:
		return nil, documentError("must be JSON of up to 16KiB, with client_id, client_name and redirect_uris")
	case document.ID != id:
		return nil, documentError("must have its own URL as its client_id")
	case document.AuthMethod != "" && document.AuthMethod != "none" && !slices.Contains(document.AuthMethods, "none"):
		return nil, documentError("must allow the token_endpoint_auth_method none")
	}
	return &client{document.Name, document.RedirectURIs, "none"}, nil
}

// freshFor reads Cache-Control.
func freshFor(header http.Header) time.Duration {
	age := maxDocumentAge
	for directive := range strings.SplitSeq(strings.ToLower(header.Get("cache-control")), ",") {
		switch name, value, _ := strings.Cut(strings.TrimSpace(directive), "="); name {
		case "no-store", "no-cache", "max-age":
			seconds, _ := strconv.ParseUint(value, 10, 16) // 0 where there is none, and the largest where it is too large
			age = min(age, time.Duration(seconds)*time.Second)
		}
	}
	return age
}

// publisher returns the host that vouches for a client's name, or "" where none does.
func publisher(clientID string) string {
	if address, err := url.Parse(clientID); err == nil {
		return address.Host
	}
	return ""
}
