package build_test

import (
	"testing"

	"github.com/attache-mcp/attache/filters/filtertest"
)

func TestFaultsOfViews(t *testing.T) {
	t.Parallel()
	for endpoint, want := range map[string]string{
		`{pinned: [refund]}`:                                                 "…pinned has no effect without discovery: search or code",
		`{discovery: code, call_tool: x}`:                                    "…call_tool has no effect without discovery: search",
		`{discovery: code, pinned: [refnd]}`:                                 `…pinned names "refnd"…did you mean "refund"?`,
		`{toolsets: {a: {pinned: [refund]}}}`:                                "…pinned has no effect without discovery: search or code",
		`{toolsets: {a: {only: ["order*"], discovery: code, pinned: fail}}}`: `…pinned names "fail"…`,
		`{toolsets: {a: {except: [refnd]}}}`:                                 `…except names "refnd"…`,
		`{toolsets: {../a: {}}}`:                                             "…toolsets: expected 1 to 64 letters…",
		`{call_tool: x, pinned: refund, toolsets: {a: {discovery: search}}}`: "",
	} {
		if got := filtertest.Compile(t, nil, filtertest.Shop+"endpoint: "+endpoint).Problems(); !filtertest.Matches(got, want) {
			t.Errorf("%s\n got %s\nwant %s", endpoint, got, want)
		}
	}
}
