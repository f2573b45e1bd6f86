package egress

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/attache-mcp/attache/envoy"
	"github.com/attache-mcp/attache/internal/config"
	"github.com/attache-mcp/attache/internal/outbound"
)

// Callers can choose hosts, so the inventory keeps only the most recent, and none for ever.
const (
	maxEndpoints  = 1024
	endpointTTL   = 24 * time.Hour
	maxHostLength = 255
)

// inventory is where each server's requests went, and what Envoy said.
type inventory struct {
	mu   sync.Mutex
	rows *simplelru.LRU[destination, *Reached]
}

type destination struct{ origin, scheme, host string }

// Reached is one host that one server has sent requests to, or tried to.
type Reached struct {
	Purpose      string `json:"purpose"`
	Host         string `json:"host"`
	Port         int    `json:"port"`
	Scheme       string `json:"scheme"`
	Status       string `json:"status"`
	LastReason   string `json:"last_reason,omitempty"`
	Origin       string `json:"origin"`
	FirstSeen    int64  `json:"first_seen_unix_ms"`
	LastSeen     int64  `json:"last_seen_unix_ms"`
	AllowedCount int64  `json:"allowed_count"`
	DeniedCount  int64  `json:"denied_count"`
}

type report struct {
	SchemaVersion int `json:"schema_version"`
	Summary       struct {
		Total  int `json:"total"`
		Denied int `json:"denied"`
		// Ungated stays zero, since every request passes an allowlist. The format has the field.
		Ungated int `json:"ungated"`
	} `json:"summary"`
	Endpoints []Reached `json:"endpoints"`
}

func newInventory() *inventory {
	rows, _ := simplelru.NewLRU[destination, *Reached](maxEndpoints, nil) // it fails only for a size below 1
	return &inventory{rows: rows}
}

func purpose(server *config.Server) string {
	if sources := server.DescribeSources(); len(sources) > 0 {
		return sources[0].Purpose
	}
	return "local_tool"
}

func (i *inventory) record(from *transport, request *http.Request, fault *outbound.Error) {
	to := request.URL
	if len(to.Host) > maxHostLength+len(":65535") {
		return // no such host can exist
	}
	key := destination{from.server.Name.Value, to.Scheme, strings.ToLower(to.Host)}
	now := time.Now().UnixMilli()

	i.mu.Lock()
	defer i.mu.Unlock()
	entry, ok := i.rows.Get(key)
	if !ok {
		// The key is cloned so as not to keep the rest of the URL alive.
		key.host = strings.Clone(key.host)
		_, port := envoy.URLAddress(to).HostPort()
		entry = &Reached{Purpose: from.purpose, Host: strings.Clone(to.Hostname()), Port: port, Scheme: key.scheme, Origin: key.origin, FirstSeen: now}
		entry.Host = outbound.Secrets(request).Hide(entry.Host)
		i.rows.Add(key, entry)
	}
	entry.LastSeen = now
	if fault == nil || !fault.Refused() {
		entry.Status, entry.LastReason = "allowed", ""
		entry.AllowedCount++
		return
	}
	entry.Status, entry.LastReason = "denied", reasons[fault.Fault]
	entry.DeniedCount++
}

var reasons = map[outbound.Fault]string{
	outbound.FaultDenied: "unlisted_host", outbound.FaultPrivate: "private_address", outbound.FaultRequest: "unlisted_request",
}

func (i *inventory) report() report {
	result := report{SchemaVersion: 1}
	oldest := time.Now().Add(-endpointTTL).UnixMilli()

	i.mu.Lock()
	defer i.mu.Unlock()
	for _, key := range i.rows.Keys() {
		entry, _ := i.rows.Peek(key)
		if entry.LastSeen < oldest {
			i.rows.Remove(key)
			continue
		}
		result.Endpoints = append(result.Endpoints, *entry)
		if entry.Status == "denied" {
			result.Summary.Denied++
		}
	}
	slices.SortFunc(result.Endpoints, func(a, b Reached) int {
		return cmp.Or(cmp.Compare(a.Origin, b.Origin), cmp.Compare(a.Host, b.Host), cmp.Compare(a.Port, b.Port), cmp.Compare(a.Scheme, b.Scheme))
	})
	result.Summary.Total = len(result.Endpoints)
	return result
}

func (i *inventory) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	result := i.report()
	w.Header().Set("Content-Type", "application/json")
	// A write fails only for a reader that has gone.
	_ = json.MarshalWrite(w, result, jsontext.AllowInvalidUTF8(true))
}
