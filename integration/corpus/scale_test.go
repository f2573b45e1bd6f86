//go:build corpus

package corpus

import (
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/tiktoken-go/tokenizer/codec"

	"github.com/attache-mcp/attache/compose"
	"github.com/attache-mcp/attache/internal/testtool"
)

// mostTokens is what the manual promises of a listed tool.
const mostTokens = 8000

// BenchmarkScale loads and lists the hardest documents, each in a process of its own.
func BenchmarkScale(b *testing.B) {
	root := directory(b)
	for _, document := range [][2]string{
		{"Stripe", filepath.Join(root, "stripe.com.json")},
		{"Kubernetes", filepath.Join(root, "kubernetes.io.json")},
		{"GitHub", testtool.Install(b, "get-github-openapi")},
		{"Wallet", filepath.Join(root, "googleapis.com", "walletobjects.json")},
		{"Graph", filepath.Join(root, "microsoft.com", "graph.json")},
	} {
		b.Run(document[0], func(b *testing.B) {
			for b.Loop() {
				r, err := inChild("-child", document[1], "-calls=false")
				if err != nil || r.Counts[documentLoaded] != 1 {
					b.Fatalf("%v: %+v", err, r)
				}
				b.ReportMetric(0, "ns/op") // it would include the counting of tokens
				b.ReportMetric(r.LoadCPU, "CPU-s")
				b.ReportMetric(float64(r.LoadMiB), "MiB")
				b.ReportMetric(float64(r.Tools), "tools")
				b.ReportMetric(float64(r.ListBytes)/1e6, "list-MB")
				b.ReportMetric(float64(r.MostTokens), "most-tokens")
			}
		})
	}
}

var o200k = sync.OnceValue(codec.NewO200kBase)

// checkListing counts, with a real tokenizer, each definition that has enough bytes to be too large.
func (c *checker) checkListing(tools []*compose.Component) {
	counted := map[string]int{}
	for _, tool := range tools {
		c.Tools, c.ListBytes = c.Tools+1, c.ListBytes+len(tool.Def)
		if len(tool.Def) <= mostTokens {
			continue
		}
		tokens := 0
		// The tokenizer is slow, and tools repeat each other. It would itself split the text at these places.
		for part := range strings.SplitAfterSeq(string(tool.Def), `":{"`) {
			if counted[part] == 0 {
				counted[part] = must(o200k().Count(part))
			}
			tokens += counted[part]
		}
		c.MostTokens = max(c.MostTokens, tokens)
		if tokens > mostTokens {
			c.add(toolTooLarge, tool.Name, fmt.Sprintf("%d tokens in %d bytes", tokens, len(tool.Def)))
		}
	}
}
