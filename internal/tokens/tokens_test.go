package tokens_test

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tiktoken-go/tokenizer/codec"

	"github.com/attache-mcp/attache/internal/rawjson"
	"github.com/attache-mcp/attache/internal/testtool"
	"github.com/attache-mcp/attache/internal/tokens"
)

func read(t testing.TB, path string) string {
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// sample joins every nth member of an object.
func sample(t testing.TB, object jsontext.Value, nth int, options ...jsontext.Options) string {
	var values []jsontext.Value
	for i, member := range rawjson.Split(object) {
		if i%nth == 0 && len(member.Value) < 8000 {
			values = append(values, member.Value)
		}
	}
	joined := rawjson.Array(values...)
	if err := joined.Format(options...); err != nil || len(values) < 10 {
		t.Fatalf("%d values: %v", len(values), err)
	}
	return string(joined)
}

func rows(row func(*rand.Rand) string) string {
	random := rand.New(rand.NewPCG(1, 2))
	var all []string
	for range 200 {
		all = append(all, row(random))
	}
	return "[" + strings.Join(all, ",") + "]"
}

func TestTheEstimateIsWithin15PercentOfATokenizer(t *testing.T) {
	components := rawjson.Split(rawjson.Get([]byte(read(t, testtool.Install(t, "get-github-openapi"))), "components"))
	results := sample(t, components.Get("examples"), 23)
	tokenizer := codec.NewO200kBase()
	for name, text := range map[string]string{
		"GitHub's schemas":           sample(t, components.Get("schemas"), 31),
		"GitHub's parameters":        sample(t, components.Get("parameters"), 3),
		"GitHub's results":           results,
		"GitHub's results, indented": sample(t, components.Get("examples"), 29, jsontext.WithIndent("  ")),
		"JSON in a string":           string(rawjson.String(results)),
		"English":                    read(t, testtool.Path("LICENSE")),
		"Go":                         read(t, testtool.Path("compose", "pipeline.go")),
		"base64":                     base64.StdEncoding.EncodeToString([]byte(results[:6000])),
		"a time series": rows(func(r *rand.Rand) string {
			return fmt.Sprintf(`[%d,"%.3f"]`, 1_767_000_000+r.IntN(9999), r.Float64()*1000)
		}),
		"hashes": rows(func(r *rand.Rand) string { return fmt.Sprintf(`"%016x%016x"`, r.Uint64(), r.Uint64()) }),
	} {
		counted, err := tokenizer.Count(text)
		ratio := float64(tokens.Estimate(text)) / float64(counted)
		t.Logf("%s: %.2f of %d", name, ratio, counted)
		if err != nil || ratio < 0.85 || ratio > 1.15 {
			t.Errorf("%s: the estimate is %.2f of the count (%v)", name, ratio, err)
		}
	}
}

func FuzzPrefix(f *testing.F) {
	for _, text := range []string{"", "a", `{"id": 12345, "name":"Zoë 😀"}`, strings.Repeat("語", 99), strings.Repeat(" ", 999), strings.Repeat("я", 999), "}" + strings.Repeat("\n", 999)} {
		for _, limit := range []uint8{0, 1, 7, 60} {
			f.Add(text, limit)
		}
	}
	f.Fuzz(func(t *testing.T, text string, most uint8) {
		if !utf8.ValidString(text) {
			tokens.Prefix(text, int(most))
			return
		}
		limit, fits := int(most), tokens.Estimate(text) <= int(most)
		prefix := tokens.Prefix(text, limit)
		if tokens.Within(text, limit) != fits || (prefix == text) != fits || !utf8.ValidString(prefix) || tokens.Estimate(prefix) > limit {
			t.Errorf("%q within %d gives %q", text, limit, prefix)
		}
	})
}

func BenchmarkEstimate(b *testing.B) {
	text := rows(func(r *rand.Rand) string {
		return fmt.Sprintf(`{"id":%d,"created_at":"2026-03-04T10:11:12Z"}`, r.IntN(9999))
	})
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		tokens.Estimate(text)
	}
}
