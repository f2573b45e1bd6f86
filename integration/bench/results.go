package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/prometheus/procfs"

	"github.com/attache-mcp/attache/integration/harness"
)

// The files in the docs folder, and the lines of the page between which the tables go.
const (
	pageFile, dataFile, chartFile = "performance.md", "performance.json", "performance.svg"
	tablesBegin, tablesEnd        = "<!-- make bench writes from here -->\n", "<!-- to here -->\n"
)

// results is everything that one run measured.
type results struct {
	Date    string         `json:"date"`
	Machine string         `json:"machine"`
	Load    string         `json:"load"`
	Cases   []measuredCase `json:"cases"`
	Scale   *scale         `json:"scale,omitempty"`
}

type measuredCase struct {
	Work    string   `json:"work"`
	Server  string   `json:"server"`
	Samples []sample `json:"samples"`
}

func newResults() (*results, error) {
	system, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	processors, err := system.CPUInfo()
	if err != nil {
		return nil, err
	}
	return &results{
		Date: time.Now().UTC().Format(time.DateOnly),
		Machine: fmt.Sprintf("%d cores of %s, %s/%s, %s, Envoy %s",
			runtime.NumCPU(), processors[0].ModelName, runtime.GOOS, runtime.GOARCH, runtime.Version(), harness.NewestEnvoy),
		Load: fmt.Sprintf("%d samples of %s each, from wrk on %d connections", *rounds, *duration, connections),
	}, nil
}

func readResults(dir string) (*results, error) {
	data, err := os.ReadFile(filepath.Join(dir, dataFile))
	if err != nil {
		return nil, err
	}
	r := new(results)
	return r, json.Unmarshal(data, r)
}

// files returns what the docs folder should hold.
func (r *results) files(dir string) (map[string]string, error) {
	page, err := os.ReadFile(filepath.Join(dir, pageFile))
	if err != nil {
		return nil, err
	}
	before, rest, _ := strings.Cut(string(page), tablesBegin)
	_, after, found := strings.Cut(rest, tablesEnd)
	if !found {
		return nil, fmt.Errorf("%s lacks the lines %q and %q", pageFile, tablesBegin, tablesEnd)
	}
	data, err := json.Marshal(r, json.Deterministic(true), jsontext.WithIndent(" "))
	return map[string]string{
		pageFile:  before + tablesBegin + r.tables() + tablesEnd + after,
		dataFile:  string(data) + "\n",
		chartFile: r.chart(),
	}, err
}

func (r *results) publish(dir string) error {
	files, err := r.files(dir)
	for name, text := range files {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
	}
	return err
}

// series is one figure from each sample.
type series []float64

// series returns nothing for a case, named WORK/SERVER, that did not run.
func (r *results) series(name string, figure func(sample) float64) (values series) {
	for _, c := range r.Cases {
		if c.Work+"/"+c.Server == name {
			for _, s := range c.Samples {
				values = append(values, figure(s))
			}
		}
	}
	return values
}

func (r *results) cpu(name string) series {
	return r.series(name, func(s sample) float64 { return s.CPU })
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[(len(s)-1)/2] + sorted[len(s)/2]) / 2
}

// over divides two series round by round.
func (s series) over(other series) (ratios series) {
	for i := range min(len(s), len(other)) {
		ratios = append(ratios, s[i]/other[i])
	}
	return ratios
}
