package gateway

import (
	"maps"
	"os"
)

// watcher notices changes to files by looking at them now and then. Unlike a watch that the
// kernel keeps, that follows a ConfigMap's symlink swap and works on any file system.
type watcher struct {
	// loaded is how the files were when last read, and seen how they were at the last look.
	loaded, seen stamps
}

// stamps holds, by path, a file's identity, or nil where there is no file.
type stamps map[string]os.FileInfo

func stamp(path string) os.FileInfo {
	info, err := os.Stat(path)
	if err != nil {
		return nil
	}
	return info
}

func (s stamps) now() stamps {
	current := stamps{}
	for path := range s {
		current[path] = stamp(path)
	}
	return current
}

func (s stamps) equal(other stamps) bool {
	return maps.EqualFunc(s, other, func(a, b os.FileInfo) bool {
		if a == nil || b == nil {
			return a == b
		}
		return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
	})
}

// add stamps the files that have no stamp yet.
func (s stamps) add(paths ...string) {
	for _, path := range paths {
		if _, known := s[path]; !known {
			s[path] = stamp(path)
		}
	}
}

// watch follows the files that a load read. Each keeps its earliest stamp, so that a change in the
// meantime is not taken for what the load read.
func (w *watcher) watch(paths []string, earlier stamps) {
	earlier.add(paths...)
	after := stamps{}
	for _, path := range paths {
		after[path] = earlier[path]
	}
	w.loaded, w.seen = after, after
}

// changed reports a change once it has held still for one look, so that a file is not read half written.
func (w *watcher) changed() bool {
	previous := w.seen
	w.seen = w.loaded.now()
	return w.seen.equal(previous) && !w.seen.equal(w.loaded)
}
