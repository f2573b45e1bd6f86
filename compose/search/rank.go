package search

import (
	"cmp"
	"math"
	"slices"

	"github.com/attache-mcp/attache/compose"
)

// BM25's usual constants: how soon a repeated word stops counting, and how much a long field is discounted.
const (
	saturation = 1.2
	discount   = 0.75
)

var fieldWeights = [fieldCount]float64{nameField: 3, titleField: 2, descriptionField: 1, argumentsField: 0.5}

// ranking scores the tools of one listing by BM25F. It owes nothing to tools that the caller cannot see.
type ranking struct {
	size    float64
	average [fieldCount]float64
	// having counts, by term, the tools that have it, and wanted marks the query's terms.
	having []int32
	wanted []bool
	// rarities remembers rarity, by that count.
	rarities []float64
}

// best returns the tools that best match a query. Ties keep their order.
func (x *index) best(tools []*compose.Component, query string, limit int) []*compose.Component {
	documents, wanted, vocabulary := x.lookUp(tools, withImplied(terms(query)))
	r := ranking{size: float64(len(tools)), having: make([]int32, vocabulary), wanted: make([]bool, vocabulary), rarities: make([]float64, len(tools)+1)}
	for _, t := range wanted {
		r.wanted[t] = true
	}
	for _, d := range documents {
		for field, length := range d.lengths {
			r.average[field] += float64(length) / r.size
		}
		for _, t := range d.terms {
			r.having[t]++
		}
	}
	scores := make([]float64, len(tools))
	var matches []int
	for at, d := range documents {
		scores[at] = r.score(d)
		if scores[at] > 0 {
			matches = append(matches, at)
		}
	}
	slices.SortFunc(matches, func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) })
	var found []*compose.Component
	for _, at := range matches[:min(limit, len(matches))] {
		found = append(found, tools[at])
	}
	return found
}

func (r *ranking) rarity(t term) float64 {
	having := r.having[t]
	if r.rarities[having] == 0 {
		r.rarities[having] = math.Log(1 + (r.size-float64(having)+0.5)/(float64(having)+0.5))
	}
	return r.rarities[having]
}

func (r *ranking) score(d *document) (score float64) {
	for i, t := range d.terms {
		if !r.wanted[t] {
			continue
		}
		var frequency float64
		for field, count := range d.counts[i] {
			if count > 0 {
				frequency += float64(count) * fieldWeights[field] / (1 - discount + discount*float64(d.lengths[field])/r.average[field])
			}
		}
		score += r.rarity(t) * frequency / (saturation + frequency)
	}
	if score == 0 || d.headline == nil {
		return score
	}
	// BM25 asks how much of the query a tool has. Among many tools with the same words, the one
	// meant is the one that has little else: "Create a release", not "Create a reaction for a release".
	var covered, whole float64
	for _, t := range d.headline {
		whole += r.rarity(t)
		if r.wanted[t] {
			covered += r.rarity(t)
		}
	}
	return score * (1 + covered/whole)
}
