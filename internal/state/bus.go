package state

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"strings"
	"sync"
)

// Bus carries messages to the replica that holds a call, a task or a stream. Each replica has one
// subscription in the store and sorts the messages itself. So listening costs a call no round trip,
// and a message for this replica arrives even while the store is down.
type Bus struct {
	store   Store
	replica string

	mu        sync.Mutex
	listeners map[string]map[*func(string)]struct{}
}

// NewBus returns one replica's bus, which lasts as long as the store.
func NewBus(store Store) *Bus {
	b := &Bus{store: store, replica: rand.Text(), listeners: map[string]map[*func(string)]struct{}{}}
	store.Subscribe(b.receive)
	return b
}

// Listen calls deliver, which must not block, with each message to a topic. Topics hold no space.
func (b *Bus) Listen(topic string, deliver func(message string)) (stop func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.listeners[topic] == nil {
		b.listeners[topic] = map[*func(string)]struct{}{}
	}
	b.listeners[topic][&deliver] = struct{}{}
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		delete(b.listeners[topic], &deliver)
		if len(b.listeners[topic]) == 0 {
			delete(b.listeners, topic)
		}
	}
}

// Send delivers a message that has only one listener.
func (b *Bus) Send(ctx context.Context, topic, message string) error {
	if b.deliver(topic, message) {
		return nil
	}
	return b.publish(ctx, topic, message)
}

// Broadcast delivers a message to its listeners on every replica.
func (b *Bus) Broadcast(ctx context.Context, topic, message string) error {
	b.deliver(topic, message)
	return b.publish(ctx, topic, message)
}

func (b *Bus) publish(ctx context.Context, topic, message string) error {
	return b.store.Publish(ctx, b.replica+" "+topic+" "+message)
}

func (b *Bus) receive(data string) {
	if parts := strings.SplitN(data, " ", 3); len(parts) == 3 && parts[0] != b.replica {
		b.deliver(parts[1], parts[2])
	}
}

func (b *Bus) deliver(topic, message string) (heard bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for deliver := range b.listeners[topic] {
		(*deliver)(message)
	}
	return len(b.listeners[topic]) > 0
}

// subscribers gives a Store its Subscribe.
type subscribers struct {
	mu  sync.RWMutex
	all []func(string)
}

// Subscribe implements Store.
func (s *subscribers) Subscribe(receive func(message string)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.all = append(s.all, receive)
}

func (s *subscribers) deliver(message string) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, receive := range s.all {
		receive(message)
	}
}

// Digest shortens any text to 24 characters that are safe in a key or a topic.
func Digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(sum[:18])
}
