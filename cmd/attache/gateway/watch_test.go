package gateway

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
)

func TestWatcher(t *testing.T) {
	for name, change := range map[string]func(dir string) error{
		"edited":  func(dir string) error { return os.WriteFile(dir+"/v1/f", []byte("longer"), 0o600) },
		"removed": func(dir string) error { return os.Remove(dir + "/v1/f") },
		"created": func(dir string) error { return os.WriteFile(dir+"/absent", nil, 0o600) },
		"swapped": func(dir string) error {
			return errors.Join(os.Symlink("v2", dir+"/next"), os.Rename(dir+"/next", dir+"/data"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			for _, version := range []string{"v1", "v2"} {
				if err := errors.Join(os.Mkdir(dir+"/"+version, 0o700), os.WriteFile(dir+"/"+version+"/f", []byte(version), 0o600)); err != nil {
					t.Fatal(err)
				}
			}
			if err := os.Symlink("v1", dir+"/data"); err != nil {
				t.Fatal(err)
			}
			var w watcher
			paths := []string{filepath.Join(dir, "data", "f"), filepath.Join(dir, "absent")}
			w.watch(paths, stamps{})
			if w.changed() {
				t.Error("reported a change before there was one")
			}
			before := w.loaded.now()
			if err := change(dir); err != nil {
				t.Fatal(err)
			}
			w.watch(paths, before)
			if first, second := w.changed(), w.changed(); first || !second {
				t.Errorf("after a change during a load, two looks gave %v and %v", first, second)
			}
			w.watch(paths, stamps{})
			if w.changed() {
				t.Error("reported a change that was loaded")
			}
		})
	}
}
