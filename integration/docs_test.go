package integration

import (
	"cmp"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/attache-mcp/attache/cmd/attache/gateway"
	"github.com/attache-mcp/attache/integration/harness"
	"github.com/attache-mcp/attache/internal/config/configtest"
	"github.com/attache-mcp/attache/internal/testtool"
)

var (
	fencedBlock  = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")
	relativeLink = regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`)
	heading      = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor  = regexp.MustCompile(`[^\w -]`)
)

// filesUnder returns the files below a folder of the checkout whose names end in suffix.
func filesUnder(t *testing.T, dir, suffix string) (paths []string) {
	t.Helper()
	err := filepath.WalkDir(testtool.Path(dir), func(path string, _ fs.DirEntry, err error) error {
		if strings.HasSuffix(path, suffix) {
			paths = append(paths, path)
		}
		return err
	})
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no *%s under %s: %v", suffix, dir, err)
	}
	return paths
}

func contentOf(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func manualPages(t *testing.T) []string {
	t.Helper()
	return slices.Concat(filesUnder(t, "docs", ".md"), filesUnder(t, "examples", ".md"), []string{testtool.Path("README.md")})
}

// A block fenced as yaml is a whole tool file. A fragment is fenced as yml.
func TestTheManualsToolFilesLoadAndItsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	for _, page := range manualPages(t) {
		text := contentOf(t, page)
		for _, block := range fencedBlock.FindAllStringSubmatch(text, -1) {
			if block[1] != "yaml" {
				continue
			}
			if _, problems := gateway.Check(t.Context(), configtest.Write(t, block[2])); problems.Failed() {
				t.Errorf("%s:\n%s%s", page, block[2], configtest.Report(problems))
			}
		}
		for _, link := range relativeLink.FindAllStringSubmatch(fencedBlock.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(page), cmp.Or(link[1], filepath.Base(page)))
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if link[2] != "" && !slices.Contains(anchorsOf(contentOf(t, target)), link[2]) {
				t.Errorf("%s: %s has no heading for #%s", page, target, link[2])
			}
		}
	}
}

func anchorsOf(page string) (anchors []string) {
	for _, title := range heading.FindAllStringSubmatch(page, -1) {
		anchors = append(anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(title[1]), ""), " ", "-"))
	}
	return anchors
}

// startShop runs the demo's API, and returns its address.
func startShop(t *testing.T) string {
	t.Helper()
	address := testtool.FreeAddress(t)
	harness.StartProcess(t, exec.Command(harness.Build(t, "./examples/demo/api"), "-listen", address)).AwaitListening(t, address)
	return address
}

func TestTheTutorialWorksAsWritten(t *testing.T) {
	t.Parallel()
	text := strings.ReplaceAll(contentOf(t, testtool.Path("docs", "guides", "tutorial.md")), "127.0.0.1:8081", startShop(t))
	dir, fileName, commands := t.TempDir(), regexp.MustCompile("`(\\S+\\.yaml)`:\n\n$"), 0
	path := "PATH=" + filepath.Dir(harness.Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	for _, at := range fencedBlock.FindAllStringSubmatchIndex(text, -1) {
		language, body := text[at[2]:at[3]], text[at[4]:at[5]]
		if named := fileName.FindStringSubmatch(text[:at[0]]); named != nil {
			saved, _ := os.ReadFile(filepath.Join(dir, named[1])) // the first block makes the file
			harness.Files{named[1]: string(saved) + body}.WriteTo(t, dir)
		}
		if language != "console" {
			continue
		}
		for _, exchange := range strings.Split("\n"+strings.TrimSpace(body), "\n$ ")[1:] {
			lines := strings.Split(exchange, "\n")
			out := harness.Command{Binary: "sh", Dir: dir, Args: []string{"-c", lines[0]}, Env: []string{path}}.Run(t)
			commands++
			if out.Status != 0 {
				t.Fatalf("%s: %+v", lines[0], out)
			}
			harness.ExpectContains(t, out.Stdout+out.Stderr, lines[1:]...)
		}
	}
	if commands < 10 {
		t.Errorf("ran only %d commands", commands)
	}
}
