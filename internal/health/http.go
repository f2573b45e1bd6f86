package health

import (
	"net/http"
	"slices"

	"github.com/go-json-experiment/json"
)

// ServeHTTP lists the parts as JSON. Its status is 200 whatever theirs, since it is no probe.
func (r *Registry) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	report := struct {
		SchemaVersion int      `json:"schema_version"`
		State         State    `json:"state"`
		Parts         []Status `json:"parts"`
	}{1, OK, r.Statuses()}
	if slices.ContainsFunc(report.Parts, func(s Status) bool { return s.State == Failing }) {
		report.State = Failing
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.MarshalWrite(w, report) // a write fails only for a reader that has gone
}
