package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/bbolt"

	"github.com/attache-mcp/attache/internal/health"
)

// defaultFileTimeout allows for a network disk, where a sync can take a good part of a second.
const defaultFileTimeout = 2 * time.Second

// File is a Store for a single replica that outlasts the process. It is a Memory whose every change
// is on disk before the method returns. Changes that come during one write share the next.
//
// A change that could not be written fails, but stays in memory and is written with the next. Like a
// command that Redis did not answer, it may therefore have taken effect.
type File struct {
	*Memory

	db      *bbolt.DB
	timeout time.Duration
	part    *health.Part

	// next is the write that has yet to begin, if any caller waits for one. Memory's mutex guards it.
	next *write
	// writing is held for the length of a write.
	writing sync.Mutex
}

type write struct {
	done chan struct{}
	err  error
}

// OpenFile returns the store in the file at path, which it creates if need be. Until Close, any other
// process that opens it gets ErrInUse.
func OpenFile(path string, settings Options) (*File, error) {
	f := &File{Memory: NewMemory(), timeout: cmp.Or(settings.Timeout, defaultFileTimeout)}
	f.changed = map[string]struct{}{}
	if err := f.open(path); err != nil {
		return nil, err
	}
	f.part = settings.Health.Add(health.Store, "file", nil)
	f.part.Report(nil)
	return f, nil
}

// Set implements Store.
func (f *File) Set(ctx context.Context, key string, value []byte, ttl time.Duration) error {
	return f.commit(ctx, f.Memory.Set(ctx, key, value, ttl))
}

// Claim implements Store.
func (f *File) Claim(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	won, err := f.Memory.Claim(ctx, key, value, ttl)
	err = f.commit(ctx, err)
	return won && err == nil, err
}

// Swap implements Store.
func (f *File) Swap(ctx context.Context, key string, old, value []byte, ttl time.Duration) (bool, error) {
	swapped, err := f.Memory.Swap(ctx, key, old, value, ttl)
	err = f.commit(ctx, err)
	return swapped && err == nil, err
}

// Touch implements Store.
func (f *File) Touch(ctx context.Context, key string, ttl time.Duration) (bool, error) {
	found, err := f.Memory.Touch(ctx, key, ttl)
	return found, f.commit(ctx, err)
}

// Delete implements Store.
func (f *File) Delete(ctx context.Context, key string) error {
	return f.commit(ctx, f.Memory.Delete(ctx, key))
}

// Spend implements Store.
func (f *File) Spend(ctx context.Context, key string, limit int, per time.Duration) (time.Duration, error) {
	wait, err := f.Memory.Spend(ctx, key, limit, per)
	if wait > 0 {
		return wait, err
	}
	return 0, f.commit(ctx, err)
}

// Refund implements Store.
func (f *File) Refund(ctx context.Context, key string) error {
	return f.commit(ctx, f.Memory.Refund(ctx, key))
}

// Close implements Store.
func (f *File) Close() error {
	f.writing.Lock()
	defer f.writing.Unlock()
	return errors.Join(f.db.Close(), f.part.Close())
}

// commit returns once the changes made so far are on disk, unless the change in memory has failed.
func (f *File) commit(ctx context.Context, err error) error {
	if err == nil {
		pending := f.nextWrite()
		select {
		case <-pending.done:
			err = pending.err
		case <-time.After(f.timeout):
			err = fmt.Errorf("%w: the state file was not written within %s (endpoint.state.timeout)", ErrUnavailable, f.timeout)
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", ErrUnavailable, context.Cause(ctx))
		}
	}
	f.part.Report(err)
	return err
}

func (f *File) nextWrite() *write {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.next == nil {
		f.next = &write{done: make(chan struct{})}
		go f.write(f.next)
	}
	return f.next
}

// write puts the changed keys on disk, in one transaction.
func (f *File) write(w *write) {
	defer close(w.done)
	f.writing.Lock()
	defer f.writing.Unlock()

	f.mu.Lock()
	records := make(map[string][]byte, len(f.changed))
	for key := range f.changed {
		records[key] = f.encode(key)
	}
	f.changed, f.next = map[string]struct{}{}, nil
	f.mu.Unlock()

	if len(records) == 0 {
		return
	}
	err := f.db.Update(func(tx *bbolt.Tx) error { return save(tx, records) })
	if err == nil {
		return
	}
	w.err = fmt.Errorf("%w: the state file cannot be written: %w", ErrUnavailable, withoutPath(err))
	f.mu.Lock()
	defer f.mu.Unlock()
	for key := range records {
		f.markChanged(key)
	}
}
