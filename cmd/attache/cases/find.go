package cases

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

const suffix = ".cases.yaml"

// Find returns the paths with each folder replaced by the files of cases below it. A folder with
// none is an error, since a run of nothing would pass.
func Find(paths []string) (files []string, err error) {
	for _, path := range paths {
		if info, err := os.Stat(path); err != nil || !info.IsDir() {
			files = append(files, path) // Load says what is wrong with it
			continue
		}
		before := len(files)
		err := fs.WalkDir(os.DirFS(path), ".", func(name string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(name, suffix) {
				files = append(files, filepath.Join(path, name))
			}
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("searching %s: %w", path, err)
		}
		if len(files) == before {
			return nil, fmt.Errorf("there is no *%s file under %s", suffix, path)
		}
	}
	return files, nil
}
