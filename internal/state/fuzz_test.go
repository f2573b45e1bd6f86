package state

import (
	"bytes"
	"testing"
)

func FuzzStateRecord(f *testing.F) {
	f.Add([]byte("expiry..\x00\x00\x00\x03\x00\x00\x00\x05keyvalue" + "a use..."))
	f.Fuzz(func(t *testing.T, record []byte) {
		file := &File{Memory: NewMemory()}
		key, stored, ok := file.decode(record)
		if !ok {
			return
		}
		file.entries[key] = stored
		// The times are left out, since they pass through the clock.
		from, to := useSize, recordHeader+len(key)+len(stored.value)
		if again := file.encode(key); len(again) != len(record) || !bytes.Equal(again[from:to], record[from:to]) {
			t.Errorf("%q is written back as %q", record, again)
		}
	})
}
