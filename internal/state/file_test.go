package state

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.etcd.io/bbolt"
)

func openFile(t *testing.T, path string) *File {
	t.Helper()
	store := must(OpenFile(path, Options{Timeout: time.Minute}))
	t.Cleanup(func() { _ = store.Close() })
	return store
}

func records(store *File) (count int) {
	_ = store.db.View(func(tx *bbolt.Tx) error {
		count = tx.Bucket(entriesBucket).Stats().KeyN
		return nil
	})
	return count
}

func TestAFileKeepsEachKindOfChangeAndTimeGoesOnWhileItIsClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path, long := t.Context(), filepath.Join(t.TempDir(), "state.db"), strings.Repeat("k", 64<<10)
		before := openFile(t, path)
		for _, key := range []string{"lapses", "touched", "deleted"} {
			check(t, before.Set(ctx, key, []byte(key), time.Minute))
		}
		must(before.Claim(ctx, long, nil, time.Hour))
		must(before.Touch(ctx, "touched", time.Hour))
		check(t, before.Delete(ctx, "deleted"))
		for range 3 {
			must(before.Spend(ctx, "window", 3, time.Hour))
		}
		check(t, before.Refund(ctx, "window"))
		check(t, before.Close())
		time.Sleep(10 * time.Minute)

		after := openFile(t, path)
		for key, want := range map[string]bool{"lapses": false, "touched": true, "deleted": false, long: true} {
			if got := must(after.Get(ctx, key)); (got != nil) != want {
				t.Errorf("Get(%.10s) = %q", key, got)
			}
		}
		if first, second := must(after.Spend(ctx, "window", 3, time.Hour)), must(after.Spend(ctx, "window", 3, time.Hour)); first != 0 || second != 50*time.Minute {
			t.Errorf("the window's waits are %v and %v", first, second)
		}
		if got := records(after); got != 3 {
			t.Errorf("the file holds %d records", got)
		}
	})
}

func TestAFullFileKeepsLiveKeysAndReusesItsSpace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, path, value := t.Context(), filepath.Join(t.TempDir(), "state.db"), make([]byte, 32<<10)
		store := openFile(t, path)
		store.maxBytes = 256 << 10
		check(t, store.Set(ctx, "long-lived", value, 24*time.Hour))
		for round := range 20 {
			var err error
			for i := 0; err == nil; i++ {
				err = store.Set(ctx, fmt.Sprint(round, "/", i), value, time.Minute)
			}
			if !errors.Is(err, errFull) {
				t.Fatal(err)
			}
			check(t, store.Set(ctx, "long-lived", must(store.Get(ctx, "long-lived")), 24*time.Hour))
			time.Sleep(time.Minute)
		}
		if size := must(os.Stat(path)).Size(); size > 2<<20 || len(must(store.Get(ctx, "long-lived"))) != len(value) {
			t.Errorf("the file has %d bytes, or lost its long-lived key", size)
		}
	})
}

func TestAFileThatCannotBeUsedSaysWhyAndIsLeftAlone(t *testing.T) {
	database := func(bucket []byte) func(string) {
		return func(path string) {
			db := must(bbolt.Open(path, 0o600, nil))
			check(t, db.Update(func(tx *bbolt.Tx) error { return must(tx.CreateBucket(bucket)).Put(formatKey, []byte("2")) }))
			check(t, db.Close())
		}
	}
	for name, test := range map[string]struct {
		prepare func(path string)
		want    string
	}{
		"a later format":   {database(metaBucket), `has format "2"`},
		"another database": {database([]byte("other")), "not a state file"},
		"text":             {func(path string) { check(t, os.WriteFile(path, []byte("tools: []\n"), 0o600)) }, "not a state file"},
		"a folder":         {func(path string) { check(t, os.Mkdir(path, 0o700)) }, "is a directory"},
		"cut short": {func(path string) {
			store := openFile(t, path)
			check(t, errors.Join(store.Set(t.Context(), "k", make([]byte, 1<<20), time.Hour), store.Close(), os.Truncate(path, 64<<10)))
		}, "damaged"},
	} {
		path := filepath.Join(t.TempDir(), "state.db")
		test.prepare(path)
		before, _ := os.ReadFile(path)
		if _, err := OpenFile(path, Options{}); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: %v", name, err)
		}
		if after, _ := os.ReadFile(path); string(after) != string(before) {
			t.Errorf("%s: the file was changed", name)
		}
	}
}

// The test runs itself as a writer, which prints each key once the store has accepted it.
func TestAFileSurvivesKillAndServesOneProcess(t *testing.T) {
	const variable, writers = "STATE_TEST_FILE", 4
	if path := os.Getenv(variable); path != "" {
		store := openFile(t, path)
		for writer := range writers {
			go func() {
				for i := 0; ; i++ {
					key := fmt.Sprint(os.Getpid(), "/", writer, "/", i)
					must(store.Claim(t.Context(), key, []byte(strings.Repeat(key, i)), time.Hour))
					fmt.Println(key)
				}
			}()
		}
		time.Sleep(time.Minute)
	}

	path := filepath.Join(t.TempDir(), "state.db")
	var accepted []string
	for round := range 5 {
		writer := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
		writer.Env = append(os.Environ(), variable+"="+path)
		lines := bufio.NewScanner(must(writer.StdoutPipe()))
		check(t, writer.Start())
		for count := 0; lines.Scan(); count++ {
			accepted = append(accepted, lines.Text())
			if count == 10+17*round {
				check(t, writer.Process.Kill())
			}
		}
		_ = writer.Wait() // it reports the kill
	}
	store := openFile(t, path)
	for _, key := range accepted {
		repeats := must(strconv.Atoi(key[strings.LastIndexByte(key, '/')+1:]))
		if got := must(store.Get(t.Context(), key)); got == nil || string(got) != strings.Repeat(key, repeats) {
			t.Errorf("%s was accepted, and is now %.40q", key, got)
		}
	}
	if len(accepted) < 200 {
		t.Errorf("only %d keys were accepted", len(accepted))
	}

	second := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	second.Env = append(os.Environ(), variable+"="+path)
	if output, _ := second.CombinedOutput(); !strings.Contains(string(output), ErrInUse.Error()) {
		t.Errorf("a second process said: %s", output)
	}
}

func BenchmarkFileSpend(b *testing.B) {
	store := must(OpenFile(filepath.Join(b.TempDir(), "state.db"), Options{Timeout: time.Minute}))
	defer store.Close()
	for i := 0; b.Loop(); i++ {
		must(store.Spend(b.Context(), strconv.Itoa(i%100), 1000, time.Minute))
	}
}
