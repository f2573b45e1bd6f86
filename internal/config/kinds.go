package config

import (
	"reflect"
	"slices"
	"sync"

	"go.yaml.in/yaml/v4"
)

// Place is a mapping of a tool file in which other packages may define keys.
type Place string

// The places of a Kind.
const (
	// InServer holds the sources of a server's tools, resources and prompts.
	InServer Place = "source"
	// InWork holds the one action of a tool, a resource or a list that has no steps.
	InWork Place = "work"
	// InStep holds the action of a step.
	InStep Place = "step"
	// InCredentials holds the source of a server's credentials.
	InCredentials Place = "credential source"
	// AsDefaults and AsCredentials are those two keys of a server, which have one kind each.
	AsDefaults    Place = "defaults"
	AsCredentials Place = "credentials"
)

// Kind is a key whose value another package defines.
type Kind struct {
	place    Place
	key, doc string
	typ      reflect.Type
}

// KindOf returns the kind whose key, in place, is decoded into a *T. T's fields are tagged as this
// package's are: see field. doc is what an editor shows for the key.
func KindOf[T any](place Place, key, doc string) Kind {
	return Kind{place, key, doc, reflect.TypeFor[T]()}
}

// Kinds is all the kinds that a tool file may use. It is safe for concurrent use.
type Kinds struct {
	byPlace map[Place][]Kind
	layouts sync.Map // of *layout, by reflect.Type
}

var noKinds = NewKinds()

// NewKinds joins the kinds that several packages define. Messages list their keys in this order.
func NewKinds(packages ...[]Kind) *Kinds {
	k := &Kinds{byPlace: map[Place][]Kind{}}
	for _, kind := range slices.Concat(packages...) {
		k.byPlace[kind.place] = append(k.byPlace[kind.place], kind)
	}
	return k
}

// Block is one use of a Kind.
type Block struct {
	Key string
	Pos Pos
	// Value is a pointer to the kind's type. It may implement Checked, Completer and Reacher.
	Value any

	rank int
}

// Blocks is the kinds that one mapping uses, in the order of Kinds.
type Blocks []Block

// Find returns the first value that is a T, or else the zero T.
func Find[T any](blocks Blocks) (found T) {
	for _, block := range blocks {
		if value, ok := block.Value.(T); ok {
			return value
		}
	}
	return found
}

func (b *Blocks) add(d *decoder, node *yaml.Node, f *field) bool {
	value := reflect.New(f.typ)
	if !d.value(node, value.Elem(), f) {
		return false
	}
	*b = append(*b, Block{f.key, d.Pos(node), value.Interface(), f.rank})
	// The order in which keys are written must change no fingerprint.
	slices.SortFunc(*b, func(x, y Block) int { return x.rank - y.rank })
	return true
}

// Checked is a block that has checks to make once the whole tree is read.
type Checked interface{ Check(*Checker) }

// KindsIn returns an empty block of each kind that may stand in place.
func (c *Checker) KindsIn(place Place) (all Blocks) {
	for _, kind := range c.options.Kinds.byPlace[place] {
		all = append(all, Block{Key: kind.key, Value: reflect.New(kind.typ).Interface()})
	}
	return all
}

// Keys returns each key that may stand in place, and where blocks gives it, if it does.
func (c *Checker) Keys(place Place, blocks Blocks) (keys []Given) {
	for _, kind := range c.options.Kinds.byPlace[place] {
		key := Given{key: kind.key}
		if at := slices.IndexFunc(blocks, func(block Block) bool { return block.Key == kind.key }); at >= 0 {
			key.pos = blocks[at].Pos
		}
		keys = append(keys, key)
	}
	return keys
}

// Blocks makes the blocks' own checks.
func (c *Checker) Blocks(blocks Blocks) {
	for _, block := range blocks {
		if checked, ok := block.Value.(Checked); ok {
			checked.Check(c)
		}
	}
}
