package lease

import "testing"

type closer struct{ closed bool }

func (c *closer) Close() error { c.closed = true; return nil }

func TestAReloadKeepsWhatBothLoadsHold(t *testing.T) {
	var pool Pool
	hold := func(lease *Lease, key string) *closer {
		held, _ := Hold(lease, key, func() (*closer, error) { return &closer{}, nil })
		return held
	}
	old, fresh := pool.New(), pool.New()
	kept, dropped := hold(old, "kept"), hold(old, "dropped")
	if hold(fresh, "kept") != kept {
		t.Error("the same key was opened twice")
	}
	if err := old.Close(); err != nil || kept.closed || !dropped.closed {
		t.Errorf("after the old load: %v, kept %+v, dropped %+v", err, kept, dropped)
	}
	if err := fresh.Close(); err != nil || !kept.closed {
		t.Errorf("after the new load: %v, kept %+v", err, kept)
	}
}
