package transport

import (
	"slices"
	"strconv"
	"strings"
)

// accepts reads an Accept header: whether a stream may be sent at all, and whether the client would
// rather have one than JSON. Real clients send incomplete headers, so JSON is never ruled out.
func accepts(header string) (sse, prefersSSE bool) {
	if header == "" || header == "application/json, text/event-stream" {
		return true, false
	}
	header = strings.ToLower(header)
	jsonWeight, jsonPlace := weigh(header, "*/*", "application/*", "application/json")
	sseWeight, ssePlace := weigh(header, "*/*", "text/*", "text/event-stream")
	sse = sseWeight > 0
	return sse, sse && (sseWeight > jsonWeight || sseWeight == jsonWeight && ssePlace < jsonPlace)
}

// weigh returns the q value and the place in the header of the last of the ranges that it names.
func weigh(header string, ranges ...string) (weight float64, place int) {
	closest := -1
	for at, item := range strings.Split(header, ",") {
		name, parameters, _ := strings.Cut(item, ";")
		if match := slices.Index(ranges, strings.TrimSpace(name)); match > closest {
			closest, weight, place = match, quality(parameters), at
		}
	}
	return weight, place
}

func quality(parameters string) float64 {
	for parameter := range strings.SplitSeq(parameters, ";") {
		if text, ok := strings.CutPrefix(strings.TrimSpace(parameter), "q="); ok {
			if q, err := strconv.ParseFloat(text, 64); err == nil {
				return q
			}
		}
	}
	return 1
}
