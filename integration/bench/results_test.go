package main

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
)

func TestTheManualsTablesAndChartComeFromItsData(t *testing.T) {
	dir := testtool.Path("docs")
	published, err := readResults(dir)
	if err != nil {
		t.Fatal(err)
	}
	files, err := published.files(dir)
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range files {
		if got, err := os.ReadFile(filepath.Join(dir, name)); err != nil || string(got) != want {
			t.Errorf("docs/%s is out of date (%v): run go run ./integration/bench -redraw -docs docs", name, err)
		}
	}
}

func TestATargetIsJudgedByTheMedianOfItsRounds(t *testing.T) {
	measured := func(server string, cpu ...float64) measuredCase {
		c := measuredCase{Work: "small", Server: server}
		for _, value := range cpu {
			c.Samples = append(c.Samples, sample{CPU: value})
		}
		return c
	}
	r := results{Cases: []measuredCase{measured("attache", 120, 240, 100), measured("floor", 100, 200, 100), measured("sdk", 240, 200, 200)}}
	harness.ExpectContains(t, r.tables(),
		"| 1 KB call, against the floor | 1.1 | 1.20 (1.00–1.20) | **missed** |",
		"| 1 KB call, against the SDK server | 0.6 | 0.50 (0.50–1.20) | met |")
}

func TestOnlyTheBackendsDocumentCountsAsAReply(t *testing.T) {
	document := string(rawjson.String(string(catalogs["small"])))
	for name, test := range map[string]struct {
		members string
		right   bool
	}{
		"the document":     {`"result":{"content":[{"type":"text","text":` + document + `}]}`, true},
		"a tool's failure": {`"result":{"content":[{"type":"text","text":` + document + `}],"isError":true}`, false},
		"another document": {`"result":{"content":[{"type":"text","text":"{\"items\":[]}"}]}`, false},
		"a protocol error": {`"error":{"code":-32602,"message":"no"}`, false},
	} {
		s := subject{work: &work{Catalog: "small"}}
		err := s.check(harness.Reply{Status: http.StatusOK, Body: []byte(`{"jsonrpc":"2.0","id":1,` + test.members + `}`)})
		if (err == nil) != test.right {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
